"""The one exception that bad input raises, and the check for optional features."""

from importlib.util import find_spec


class HoikitError(Exception):
    """A problem that the user can fix. The message is one line that names the file and cause."""


def require(extra: str, *modules: str) -> None:
    """Name the extra to install if any of these optional modules is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise HoikitError(
                f"{module} is not installed; it comes with hoikit's '{extra}' extra "
                f'(in the checkout: pip install ".[{extra}]")'
            )


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in a one-line message."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.strip().partition("\n")[0] or type(error).__name__
