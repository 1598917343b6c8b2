"""Reading pickled detections without letting the file run code.

NumPy's own constructors are not called either: the stand-ins below accept only plain numbers.
"""

import io
import math
import pickle
import re
from typing import Any

import numpy as np

from hoikit.data.streams import whole
from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biuf]\d", code):
            raise pickle.UnpicklingError(f"it holds an array of {code!r}, not of numbers")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = {">": ">", "<": "<"}.get(state[1], "") + self.code


def _values(data: bytes | str, dtype: _Dtype, shape: tuple[int, ...], *_: object) -> list[float]:
    raw = data.encode("latin1") if isinstance(data, str) else data  # text, if Python 2 wrote it
    return np.frombuffer(raw, dtype.code, math.prod(shape)).tolist()


class _Array(list[float]):
    """Flat, since a detection holds only vectors."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, _, data = state
        self[:] = _values(data, dtype, shape)


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _Dtype,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: _values(data, dtype, ())[0],
    ("numpy.core.numeric", "_frombuffer"): _values,
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
    ("collections", "OrderedDict"): dict,
}


class _Restricted(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == "CacheTemplate":  # UPT's, PViC's and SCG's dict, from whichever module
            return dict
        try:
            return _ALLOWED[module.replace("numpy._core", "numpy.core"), name]
        except KeyError:
            raise pickle.UnpicklingError(
                f"it refers to {module}.{name}; only lists, dicts, numbers and arrays are read"
            ) from None


def unpickle(path: PathLike) -> Any:
    stream = io.BytesIO(whole(path))
    try:
        return _Restricted(stream, encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise HoikitError(f"{path}: cannot be unpickled: {first_line(error)}") from None
