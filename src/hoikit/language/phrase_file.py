"""A text file with one phrase a line."""

from pathlib import Path

from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike

MAX_BYTES = 1 << 20


def read_phrases(path: PathLike) -> list[str]:
    """Without blank rows and repeats."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise HoikitError(f"{path}: a phrase file may be at most {MAX_BYTES >> 20} MB")
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HoikitError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise HoikitError(f"{path}: {first_line(error)}") from None
    phrases: dict[str, str] = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        phrases.setdefault(" ".join(line.casefold().split()), line)
    if not phrases:
        raise HoikitError(f"{path}: has no phrases; write one on each line")
    return list(phrases.values())
