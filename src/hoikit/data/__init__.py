"""Label and prediction files. Every format is read as scenes, and recognised from its content."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from hoikit.data import reading, writing
from hoikit.data.building import sized
from hoikit.data.formats import open_images, ppdm
from hoikit.data.formats.vcoco import instance_files
from hoikit.data.origin import Origin
from hoikit.data.reading import is_label_file
from hoikit.data.replacing import LabelFile, silent
from hoikit.data.target import Target
from hoikit.data.unseen import Unseen, hold_out
from hoikit.errors import HoikitError
from hoikit.files import PathLike, is_stream
from hoikit.outputs import Outputs
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary

__all__ = [
    "Unseen",
    "convert",
    "files_read",
    "is_label_file",
    "labelled_vocabulary",
    "predictions_file",
    "read_scenes",
    "write_scenes",
]


def read_scenes(
    path: PathLike,
    *,
    part: str | None = None,
    images: PathLike | None = None,
    coco: PathLike | None = None,
    image_labels: PathLike | None = None,
    dataset: str | None = None,
    on_fault: Callable[[str], object] | None = None,
) -> Iterator[Scene]:
    """Stream a file's scenes, checked, with names normalised and images that open from here.

    `part` picks "train" or "test" from `anno_bbox.mat`. `images` is the photos' folder and `coco`
    is V-COCO's instances file, where they do not lie as the downloads put them. `image_labels` is
    HICO's `anno.mat`. `dataset` says which benchmark's ids a PPDM file uses, if it does
    not show that. With `on_fault`, a faulty scene or pair is reported to it and left out.
    """
    return reading.read(Origin(path, part, images, coco, image_labels, dataset, on_fault))


def write_scenes(
    scenes: Iterable[Scene],
    path: PathLike | None,
    format: str | None = None,
    *,
    image_labels: PathLike | None = None,
    overwrite: bool = False,
) -> None:
    """Write to a file, which appears only once complete, or to standard output (None).

    Without `format`, the name's ending decides; the usual ones give a scene file. It replaces only
    a file of the same format, unless `overwrite` is set. Predictions never replace labels.
    """
    file = LabelFile(path, writing.format_for(path, format), Outputs([image_labels], overwrite))
    writing.write(file.admit(scenes), Target(path, image_labels), file.format)


def predictions_file(path: PathLike | None, outputs: Outputs) -> Callable[[Iterable[Scene]], None]:
    """Check the place for a job's predictions before it starts. Returns their writer."""
    file = LabelFile(path, writing.format_for(path), outputs)
    file.refuse_predictions()
    return lambda scenes: writing.write(scenes, Target(path), file.format)


def files_read(
    path: object, coco: PathLike | None = None, images: PathLike | None = None
) -> Iterator[PathLike]:
    """A label file and all that may be read along with it, its photos included."""
    if isinstance(path, str | os.PathLike):
        yield from (path, *(Path(path).parent / name for name in ("vocabulary.csv", ppdm.NAMES)))
        yield from Path(path).iterdir() if Path(path).is_dir() else ()
        yield from open_images.name_files(Path(path))
        yield from instance_files(path) if coco is None else [coco]
        for part in () if is_stream(path) else ("train", "test"):  # a pipe is read only once
            with suppress(HoikitError), silent():
                origin = Origin(path, part, images, coco, on_fault=lambda _: None)
                format, scenes = reading.recognise(origin)
                yield from (scene.image for scene in scenes)
                if format != "hico-det":  # the only one with parts
                    return


def convert(
    source: PathLike,
    output: PathLike | None,
    format: str | None = None,
    *,
    unseen: Unseen | None = None,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """Rewrite a file in another format, without its unseen classes. `options` go to the reader."""
    if format is None and output is not None and Path(output).suffix.lower() == ".json":
        raise HoikitError(f"{output}: several formats are JSON; choose one with --format")
    image_labels = options.get("image_labels")
    reads = chain([image_labels], files_read(source, options.get("coco"), options.get("images")))
    file = LabelFile(output, writing.format_for(output, format), Outputs(reads, overwrite))
    scenes: Iterable[Scene] = (
        sized(scene) if not scene.width and Path(scene.image).is_file() else scene
        for scene in read_scenes(source, **options)
    )
    if unseen is not None and unseen != Unseen():
        scenes = list(scenes)
        classes = unseen.among(labelled_vocabulary(source, scenes) | Vocabulary.from_scenes(scenes))
        if output is not None and classes & {*labelled_vocabulary(output, [])}:
            raise HoikitError(
                f"{output}: the vocabulary.csv beside it lists the unseen classes, so training "
                "would learn them as absent; write to another folder"
            )
        scenes = [hold_out(scene, classes, unseen.whole_pairs).scene for scene in scenes]
    writing.write(file.admit(scenes), Target(output, image_labels), file.format)


def labelled_vocabulary(path: PathLike | None, scenes: Iterable[Scene]) -> Vocabulary:
    """The classes that are labelled exhaustively in these scenes, which came from `path`.

    That is the vocabulary.csv beside the file, or else the classes that occur.
    """
    if path is not None and (table := Path(path).parent / "vocabulary.csv").exists():
        return Vocabulary.load(table)
    return Vocabulary.from_scenes(scenes)
