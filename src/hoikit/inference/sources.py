"""From what users name (images, videos, folders, scene files) to one source after another."""

import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL.Image import Image

from hoikit.data import is_label_file, read_scenes
from hoikit.errors import HoikitError
from hoikit.media import ImageSource, find_images
from hoikit.video import Video, is_camera, is_video

Source = ImageSource | Video
Sources = Source | Iterable[Source]


def expand(sources: Sources) -> Iterator[Source]:
    """Each image or video in order, lazily. A scene file stands for its own."""
    single = isinstance(sources, str | os.PathLike | Image | Video) or (
        isinstance(sources, np.ndarray) and sources.ndim < 4
    )
    for source in [sources] if single else sources:  # type: ignore[union-attr]
        if not isinstance(source, str | os.PathLike):
            yield source  # type: ignore[misc]
        elif Path(source).is_dir():
            images = find_images(source)
            if (first := next(images, None)) is None:
                raise HoikitError(f"{source}: holds no images; name each video by itself")
            yield first
            yield from images
        elif is_video(source):
            yield Video(source)
        elif is_label_file(source):
            for image, scenes in groupby(read_scenes(source, part="test"), lambda s: s.image):
                if is_camera(image):  # only the user may open one
                    raise HoikitError(
                        f"{source}: its scenes came from {image}, which keeps no frames"
                    )
                yield from [Video(image)] if is_video(image) else (scene.image for scene in scenes)
        else:
            yield source
