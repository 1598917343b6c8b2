"""Label and prediction files. Every format is read as scenes, and recognised from its content."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from hoikit.data import reading, writing
from hoikit.data.building import sized
from hoikit.data.origin import Origin
from hoikit.data.reading import is_label_file
from hoikit.data.target import Target
from hoikit.data.unseen import Unseen, hold_out
from hoikit.errors import HoikitError
from hoikit.files import PathLike, refuse_overwrite
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary

__all__ = [
    "Unseen",
    "convert",
    "is_label_file",
    "labelled_vocabulary",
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
    HICO's `anno.mat`. `dataset` says whose ids a PPDM file uses, if the file does not show it. With
    `on_fault`, a faulty scene or pair is reported to it and left out, instead of raising.
    """
    return reading.read(Origin(path, part, images, coco, image_labels, dataset, on_fault))


def write_scenes(
    scenes: Iterable[Scene],
    path: PathLike | None,
    format: str | None = None,
    *,
    image_labels: PathLike | None = None,
) -> None:
    """Write to a file, which appears only once complete, or to standard output (None).

    Without `format`, the name's ending decides; the usual ones give a scene file.
    """
    writing.write(scenes, Target(path, image_labels), format)


def convert(
    source: PathLike,
    output: PathLike | None,
    format: str | None = None,
    *,
    unseen: Unseen | None = None,
    **options: Any,
) -> None:
    """Rewrite a file in another format, without its unseen classes. `options` go to the reader."""
    if output is not None:
        helpers = [options.get(name) for name in ("coco", "image_labels")]
        refuse_overwrite(output, [source, *filter(None, helpers)])
        if format is None and Path(output).suffix.lower() == ".json":
            raise HoikitError(f"{output}: several formats are JSON; choose one with --format")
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
    write_scenes(scenes, output, format, image_labels=options.get("image_labels"))


def labelled_vocabulary(path: PathLike | None, scenes: Iterable[Scene]) -> Vocabulary:
    """The classes that are labelled exhaustively in these scenes, which came from `path`.

    That is the vocabulary.csv beside the file, or else the classes that occur.
    """
    if path is not None and (table := Path(path).parent / "vocabulary.csv").exists():
        return Vocabulary.load(table)
    return Vocabulary.from_scenes(scenes)
