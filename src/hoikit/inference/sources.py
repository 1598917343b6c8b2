"""From what users name (images, folders, scene files) to one image after another."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL.Image import Image

from hoikit.data import is_label_file, read_scenes
from hoikit.errors import HoikitError
from hoikit.media import ImageSource, find_images

Sources = ImageSource | Iterable[ImageSource]


def expand(sources: Sources) -> Iterator[ImageSource]:
    """Each image in order, lazily. A scene file stands for its images."""
    single = isinstance(sources, str | os.PathLike | Image) or (
        isinstance(sources, np.ndarray) and sources.ndim < 4
    )
    for source in [sources] if single else sources:  # type: ignore[union-attr]
        if not isinstance(source, str | os.PathLike):
            yield source  # type: ignore[misc]
        elif Path(source).is_dir():
            images = find_images(source)
            if (first := next(images, None)) is None:
                raise HoikitError(f"{source}: holds no images")
            yield first
            yield from images
        elif is_label_file(source):
            yield from (scene.image for scene in read_scenes(source, part="test"))
        else:
            yield source
