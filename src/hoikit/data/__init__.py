"""Label and prediction files, one module a format. Everything is read as scenes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hoikit.data import jsonl
from hoikit.files import PathLike
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary

__all__ = ["is_label_file", "labelled_vocabulary", "read_scenes", "write_scenes"]


def read_scenes(path: PathLike) -> Iterator[Scene]:
    """Stream a file's scenes, checked, with names normalised and images that open from here."""
    return jsonl.read(path)


def is_label_file(path: PathLike) -> bool:
    """Whether a file's name says that it holds scenes, not pixels."""
    return Path(path).name.lower().endswith((".jsonl", ".jsonl.gz"))


def write_scenes(scenes: Iterable[Scene], path: PathLike | None) -> None:
    """Stream scenes to a file, which appears only once complete, or to standard output (None)."""
    jsonl.write(scenes, path)


def labelled_vocabulary(path: PathLike | None, scenes: Iterable[Scene]) -> Vocabulary:
    """The classes that are labelled exhaustively in these scenes, which came from `path`.

    That is the vocabulary.csv beside the file, or else the classes that occur.
    """
    if path is not None and (table := Path(path).parent / "vocabulary.csv").exists():
        return Vocabulary.load(table)
    return Vocabulary.from_scenes(scenes)
