"""What an output may replace: only an earlier output of its own kind, and never an input.

Pictures, videos and reports say in their metadata that they are ours, and of which kind.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, atomic, is_stream, real

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_JPEG_SIDE = 65_500


class Kind(NamedTuple):
    name: str
    holds: Callable[[Path], bool]  # whether a file is of this kind

    @property
    def mark(self) -> str:
        return f"{self.name} made by hoikit"


def marked(name: str) -> Kind:
    kind: Kind = Kind(name, lambda path: kind.mark.encode() in _metadata(path))
    return kind


def _metadata(path: Path) -> bytes:
    """The part of a file in which our writers put their mark."""
    with path.open("rb") as file:
        start = file.read(1024)
        if start.startswith(b"%PDF"):
            file.seek(max(path.stat().st_size - 16_384, 0))
            return file.read()
    if start.startswith(b"ftypisom", 4):
        with suppress(Exception):  # without PyAV, or if it is damaged, it is not known to be ours
            import av

            with av.open(f"file:{path}", format="mp4") as video:
                return video.metadata["comment"].encode()
    ours = b"\xff\xd8", b"\x89PNG", b"<?xml", b"<!doctype html>"
    return start if start.startswith(ours) else b""


DRAWING, SHEET, PLOT, REPORT = map(marked, ("drawing", "contact sheet", "plot", "report"))


def is_our_picture(path: PathLike) -> bool:
    with suppress(OSError):  # reading it as a photo says why
        return b" made by hoikit" in _metadata(Path(path))
    return False


class Outputs:
    """The rule, for one command. `reads` are the files that the command reads."""

    def __init__(self, reads: Iterable[object] = (), overwrite: bool = False) -> None:
        self.overwrite, self._reads = overwrite, reads
        self._identities: set[tuple[int, int]] | None = None
        self._claimed: set[Path] = set()

    def check(self, path: PathLike | None, kind: Kind) -> None:
        """Raise unless an output of this kind may be written there. None is standard output."""
        if path is None or is_stream(path):
            return
        target = real(path)
        if target in self._claimed:
            raise HoikitError(f"{path}: is named for two outputs")
        self._claimed.add(target)
        if target.is_dir():
            raise HoikitError(f"{path}: is a folder; name a file")
        home = next(folder for folder in target.parents if folder.exists())
        if not home.is_dir() or not os.access(home, os.W_OK):
            raise HoikitError(f"{path}: cannot be written, since {home} is no writable folder")
        if not target.exists():
            return
        if _identity(target) in self._inputs():
            raise HoikitError(f"{path}: is also an input, so it will not be overwritten")
        if not (self.overwrite or target.stat().st_size == 0 or kind.holds(target)):
            raise HoikitError(
                f"{path}: exists, and is no earlier {kind.name} of hoikit's; "
                "choose another name, or pass --overwrite"
            )
        if os.name == "nt":  # where a file that is open elsewhere cannot be replaced
            try:
                target.open("r+b").close()
            except OSError as error:
                raise HoikitError(f"{path}: {first_line(error)}; is it open elsewhere?") from None

    def _inputs(self) -> set[tuple[int, int]]:
        if self._identities is None:
            self._identities = set()
            for source in self._reads:
                if isinstance(source, str | os.PathLike):
                    with suppress(OSError, ValueError):
                        self._identities.add(_identity(Path(source)))
        return self._identities


def _identity(path: Path) -> tuple[int, int]:
    """The same under any name or link."""
    status = path.stat()
    return status.st_dev, status.st_ino


def check_folder(path: PathLike, advice: str = "choose another folder") -> None:
    """A model takes too long to make for its folder ever to be replaced."""
    if Path(path).exists() and (not Path(path).is_dir() or any(Path(path).iterdir())):
        raise HoikitError(f"{path}: is not empty; {advice}")


def save_picture(picture: "Image", path: PathLike, kind: Kind) -> None:
    """As PNG or JPEG, by the name's ending."""
    from PIL.PngImagePlugin import PngInfo

    with atomic(path) as scratch:
        if Path(path).suffix.lower() == ".png":
            (text := PngInfo()).add_text("Comment", kind.mark)
            picture.save(scratch, "PNG", pnginfo=text)
        else:
            picture.thumbnail((MAX_JPEG_SIDE, MAX_JPEG_SIDE))
            picture.save(scratch, "JPEG", quality=92, comment=kind.mark)
