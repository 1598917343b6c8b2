"""HOI Transformer's augmentation. A draw is a small record, so it can also key cached features."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance

from hoikit import boxes
from hoikit.models import pixels
from hoikit.settings import Settings, Share, Side


class AugmentSettings(Settings, frozen=True):
    flip: Share = 0.5  # the chance of a mirror image
    colour: Share = 0.5  # the chance of a change in brightness, and again in contrast
    crop: Share = 0.5  # the chance of a random crop
    short_sides: tuple[Side, ...] = (448, 480, 512, 544, 576, 608, 640)
    long_side: Side = 900  # which may hold the short side below that


class Transform(NamedTuple):
    size: tuple[int, int]
    flip: bool = False
    window: tuple[float, float, float, float] = (0, 0, 1, 1)  # of the photo, before the flip
    brightness: float = 1.0
    contrast: float = 1.0

    def photo(self, image: Image.Image) -> np.ndarray:
        """(1, H, W, 3)"""
        if self.window != (0, 0, 1, 1):
            image = pixels.crop(image, np.array(self.window), margin=0)
        if self.flip:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if self.brightness != 1:
            image = ImageEnhance.Brightness(image).enhance(self.brightness)
        if self.contrast != 1:
            image = ImageEnhance.Contrast(image).enhance(self.contrast)
        return pixels.resize(image, self.size)

    def boxes(self, xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Targets of k boxes each (T, k, 4) in 0..1 -> the same, and which keep all their boxes."""
        window = np.array(self.window)
        moved = ((xyxy - np.tile(window[:2], 2)) / np.tile(boxes.size(window), 2)).clip(0, 1)
        moved = boxes.mirror(moved, 1) if self.flip else moved
        return moved, np.asarray((boxes.area(moved) > 0).all(axis=1))


def draw_transform(
    settings: AugmentSettings, size: tuple[int, int], xyxy: np.ndarray, random: np.random.Generator
) -> Transform:
    flip = bool(random.random() < settings.flip)

    def factor() -> float:
        changed = random.random() < settings.colour
        return float(random.choice([0.8, 0.9, 1.0, 1.1, 1.2])) if changed else 1.0

    brightness, contrast = factor(), factor()
    window, shown = (0.0, 0.0, 1.0, 1.0), np.array(size, float)
    if random.random() < settings.crop:
        # 384 to 600 pixels each way, of the photo with a short side of 400, 500 or 600.
        scaled = shown * random.choice([400, 500, 600]) / min(size)
        share = random.uniform(384, np.minimum(scaled, 600)) / scaled
        x, y = (random.random(2) * (1 - share)).tolist()
        cropped = x, y, x + float(share[0]), y + float(share[1])
        if not len(xyxy) or Transform(size, window=cropped).boxes(xyxy)[1].any():
            window, shown = cropped, shown * share
    short_side = int(random.choice(settings.short_sides))
    width, height = shown.tolist()
    target = pixels.fit(width, height, short_side, settings.long_side)
    return Transform(target, flip, window, brightness, contrast)
