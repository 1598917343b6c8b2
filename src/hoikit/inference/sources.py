"""From what users name (images, videos, folders, scene files) to one source after another."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL.Image import Image

from hoikit.data import is_label_file, read_scenes
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.media import ImageSource, find_images
from hoikit.outputs import is_our_picture
from hoikit.video import Video, is_camera, is_video

log = logging.getLogger(__name__)

Source = ImageSource | Video
Sources = Source | Iterable[Source]


def expand(sources: Sources, on_error: Callable[[HoikitError], object]) -> Iterator[Source]:
    """Each image or video in order, lazily. A scene file stands for its own."""
    single = isinstance(sources, str | os.PathLike | Image | Video) or (
        isinstance(sources, np.ndarray) and sources.ndim < 4
    )
    for source in [sources] if single else sources:  # type: ignore[union-attr]
        try:
            yield from _named(source) if isinstance(source, str | os.PathLike) else [source]  # type: ignore[misc]
        except HoikitError as error:
            on_error(error)


def _named(source: PathLike) -> Iterator[Source]:
    if Path(source).is_dir():
        count = drawings = 0
        for count, path in enumerate(find_images(source), 1):  # noqa: B007
            if is_our_picture(path):
                drawings += 1
            else:
                yield path
        if not count:
            raise HoikitError(f"{source}: holds no images; name each video by itself")
        if drawings:
            log.info("%s: left out %d pictures that hoikit drew", source, drawings)
    elif is_video(source):
        yield Video(source)
    elif is_label_file(source):
        for image, scenes in groupby(read_scenes(source, part="test"), lambda s: s.image):
            if is_camera(image):  # only the user may open one
                raise HoikitError(f"{source}: its scenes came from {image}, which keeps no frames")
            yield from [Video(image)] if is_video(image) else (scene.image for scene in scenes)
    else:
        yield source
