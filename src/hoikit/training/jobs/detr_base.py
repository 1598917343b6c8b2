"""What the jobs that train a DETR share: batches of augmented photos, or of their cached memory."""

from abc import abstractmethod
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from hoikit import boxes, launch, pretrained
from hoikit.cache import code_digest
from hoikit.files import digest
from hoikit.media import read_photo
from hoikit.models import pixels
from hoikit.models.detectors import DetectorSettings
from hoikit.models.detectors.detr import sample_inputs, sine_positions
from hoikit.models.folder import read_arrays
from hoikit.runtime import open_backend
from hoikit.runtime.graph import Graph
from hoikit.scene import Scene
from hoikit.settings import Share, Weight, Whole
from hoikit.training.augment import AugmentSettings, Transform, draw_transform
from hoikit.training.cache import View, cached
from hoikit.training.job import Job, pinned
from hoikit.training.recipe import Recipe
from hoikit.training.sources import Sources

MEAN_COLOUR = (124, 116, 104)  # which the networks normalise to zero
HIDDEN = -1e4  # added to the attention logits of padding


class DetrRecipe(Recipe, frozen=True, kw_only=True):
    detector: DetectorSettings = DetectorSettings()  # where to start, and the size at test time
    augment: AugmentSettings = AugmentSettings()
    # Above 0, the backbone and encoder are frozen, and their output is cached for this many views
    # of each photo: as it is, mirrored, and then augmented.
    cached_views: Whole = 0
    frozen: tuple[str, ...] = ()  # shell patterns for the names of further weights to leave alone
    backbone_rate: Weight = 0.1  # as multiples of the schedule's rate
    head_rate: Weight = 1.0  # as a multiple of the schedule's rate
    dropout: Share = 0.1
    background_weight: Weight = 0.1  # of the queries that match nothing


class Targets(NamedTuple):
    boxes: np.ndarray  # (T, k, 4) as fractions of the photo
    classes: np.ndarray  # (T, c)


class Batch(NamedTuple):
    images: Any  # (B, H, W, 3) pixels, or (B, cells, D) memory
    positions: Any  # (B, cells, D)
    mask: Any  # (B, 1, 1, cells)
    sizes: Any  # (B, 2) width and height before padding
    boxes: Any  # (B, T, k, 4) centre and size
    classes: Any  # (B, T, c)
    counts: Any  # (B,) the real targets among T


def padded(arrays: list[np.ndarray], fill: Any = 0) -> np.ndarray:
    shape = np.max([array.shape for array in arrays], axis=0)
    stacked = np.empty((len(arrays), *shape), arrays[0].dtype)
    stacked[:] = fill
    for slot, array in zip(stacked, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return stacked


class DetrJob(Job):
    """A subclass sets `network`, whose `detr` is the pretrained part, after this constructor."""

    recipe: DetrRecipe

    def __init__(
        self, recipe: DetrRecipe, sources: Sources, device: str, scenes: list[Scene]
    ) -> None:
        self.recipe, self.sources, self.scenes, self.size = recipe, sources, scenes, len(scenes)
        self.detector = pinned(recipe.detector)
        config = pretrained.read_config(self.detector.source)
        self.d_model, self.queries = config.get("d_model", 4), config.get("num_queries")
        self.views: list[list[tuple[Transform, Path]]] = []
        self.val_memory: list[Path] = []
        if recipe.cached_views:
            self._cache(device)

    @abstractmethod
    def targets(self, scene: Scene) -> Targets: ...

    def _plain(self, scene: Scene) -> Transform:
        sides = self.detector.short_side, self.detector.long_side
        return Transform(pixels.fit(scene.width, scene.height, *sides))

    def _drawn(self, scene: Scene, random: np.random.Generator) -> Transform:
        size, xyxy = (scene.width, scene.height), self.targets(scene).boxes
        return draw_transform(self.recipe.augment, size, xyxy, random)

    def _pixels(self, image: str, transform: Transform) -> np.ndarray:
        shown = min(boxes.size(np.array(transform.window)))
        return transform.photo(read_photo(image, int(min(transform.size) / shown)).pixels)

    def _positions(self, transform: Transform) -> np.ndarray:
        return sine_positions(transform.size, self.d_model)

    def _cache(self, device: str) -> None:
        backend, identity = open_backend(device), pretrained.identity(self.detector.source)
        builder = "hoikit.models.detectors.detr_network:Memory"
        graph = Graph(
            "memory",
            builder,
            (self.detector.source,),
            identity,
            sample=partial(sample_inputs, self.d_model),
        )
        encode = backend.load(graph)
        fingerprint = (graph.fingerprint, backend.fingerprint, code_digest(__name__))

        def extract(view: View) -> dict[str, np.ndarray]:
            transform: Any = view.given
            positions = self._positions(transform)
            flat = positions.reshape(1, -1, self.d_model)
            (memory,) = encode(self._pixels(view.image, transform), flat)
            return {"memory": memory.reshape(positions.shape).astype(np.float16)}

        def stored(scenes: list[Scene], transforms: list[Transform]) -> list[Path]:
            views = [View(s.image, t) for s, t in zip(scenes, transforms, strict=True)]
            return cached(views, fingerprint, extract, backend)

        def transform(scene: Scene, view: int) -> Transform:
            if view < 2:
                return self._plain(scene)._replace(flip=view == 1)
            # Not from the run's seed, so that runs share their views.
            key = int(digest(Path(scene.image).name, view), 16)
            return self._drawn(scene, np.random.default_rng(key))

        for view in range(self.recipe.cached_views):
            transforms = [transform(scene, view) for scene in self.scenes]
            self.views.append(list(zip(transforms, stored(self.scenes, transforms), strict=True)))
        if val := self.sources.val:
            self.val_memory = stored(val.scenes, list(map(self._plain, val.scenes)))

    def collate(self, indices: np.ndarray, randoms: list[np.random.Generator]) -> Any:
        images, transforms, xyxy, classes = [], [], [], []
        for index, random in zip(indices, randoms, strict=True):
            scene = self.scenes[index]
            if self.views:
                transform, path = self.views[random.integers(len(self.views))][index]
                images.append(read_arrays(path)["memory"])
            else:
                transform = self._drawn(scene, random)
                images.append(self._pixels(scene.image, transform)[0])
            targets = self.targets(scene)
            moved, visible = transform.boxes(targets.boxes)
            kept = random.permutation(np.flatnonzero(visible))[: self.queries]
            xyxy.append(np.concatenate([boxes.centre(moved), boxes.size(moved)], -1)[kept])
            classes.append(targets.classes[kept])
            transforms.append(transform)
        positions = list(map(self._positions, transforms))
        if self.views:  # without the backbone, cells need no grid, and so less padding
            images, positions = (
                [a.reshape(-1, self.d_model) for a in x] for x in (images, positions)
            )
        mask = padded([np.zeros(code.shape[:-1], np.float32) for code in positions], HIDDEN)
        return Batch(
            padded(images, 0 if self.views else MEAN_COLOUR),
            padded(positions).reshape(len(images), -1, self.d_model),
            mask.reshape(len(images), 1, 1, -1),
            np.array([transform.size for transform in transforms]),
            padded(xyxy, 0.5).astype(np.float32),
            padded(classes),
            np.array(list(map(len, classes))),
        )

    def val_inputs(self) -> Iterator[tuple[Scene, tuple[np.ndarray, np.ndarray]]]:
        """This process's validation photos, as the network's images and positions."""
        for index, scene in launch.share(
            enumerate(self.sources.val.scenes if self.sources.val else ())
        ):
            transform = self._plain(scene)
            if self.views:
                images = read_arrays(self.val_memory[index])["memory"].reshape(1, -1, self.d_model)
            else:
                images = self._pixels(scene.image, transform)
            yield scene, (images, self._positions(transform).reshape(1, -1, self.d_model))

    @property
    def frozen(self) -> list[str]:
        """With cached memory, also everything before it; else ResNet's stem and first stage."""
        stem = ["*backbone*.model.conv1.*", "*backbone*.model.layer1.*"]
        upstream = ["detr.backbone.*", "detr.input_projection.*", "detr.encoder.*"]
        return [*self.recipe.frozen, *(upstream if self.views else stem)]

    def freeze(self, patterns: list[str]) -> None:
        for name, weight in self.network.named_parameters():
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                weight.requires_grad_(False)

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups: dict[float, list[nn.Parameter]] = {}
        for name, weight in self.network.named_parameters():
            factor = 1.0 if name.startswith("detr.") else self.recipe.head_rate
            factor = self.recipe.backbone_rate if "backbone" in name else factor
            if weight.requires_grad:
                groups.setdefault(factor * self.recipe.schedule.rate, []).append(weight)
        return [{"params": weights, "lr": rate} for rate, weights in groups.items()]
