"""Each network's number format, by a short timing on this processor.

A processor may list bfloat16 and only emulate it, and int8 gains more on some than on others.
"""

import os
import platform
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hoikit.cache import cache_path, code_digest, stored_folder
from hoikit.errors import HoikitError
from hoikit.files import atomic, digest
from hoikit.runtime.conversion import ov
from hoikit.runtime.graph import ROUGH, Graph

SMALL = 4e6  # bytes of weights, below which there is no time to gain
RUNS, GAIN = 4, 0.95  # a less exact format must take at most this share of the time


class Format(NamedTuple):
    int8: bool  # in the layers that have ranges
    dtype: str  # of the others

    def __str__(self) -> str:
        return "int8+" * self.int8 + self.dtype


FLOAT32 = Format(False, "f32")
FORMATS = FLOAT32, Format(False, "bf16"), Format(True, "f32"), Format(True, "bf16")


class Choice(msgspec.Struct):
    network: str
    shape: list[int]  # of the input that it was timed on
    processor: list[Any]
    format: Format
    milliseconds: dict[str, float | None]  # None where it failed, or was too far from float32


@cache
def processor() -> list[Any]:
    names = "FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES"
    return [ov.Core().get_property("CPU", name) for name in names]


def allowed(int8: bool = True) -> list[Format]:
    """On this processor, the most exact first."""
    named = os.environ.get("HOIKIT_FORMATS", "").lower().replace(",", " ").split()
    if odd := {*named} - {*map(str, FORMATS)}:
        raise HoikitError(f"HOIKIT_FORMATS: {min(odd)!r} is none of {', '.join(map(str, FORMATS))}")
    int8 &= platform.machine().lower() in ("x86_64", "amd64")
    dtypes = ("f32", "bf16") if "BF16" in processor()[1] else ("f32",)
    usable = [each for each in FORMATS if each.dtype in dtypes and int8 >= each.int8]
    return [each for each in usable if each == FLOAT32 or not named or str(each) in named]


def candidates(graph: Graph, formats: list[Format]) -> list[Format]:
    if graph.exact:
        return [FLOAT32]
    usable = (each for each in formats if graph.ranges or not each.int8)
    return [each for each in usable if not (graph.regresses and each == (True, "bf16"))]


def place(graph: Graph, source: object, among: list[Format]) -> Path:
    key = digest(source, among, processor(), code_digest(__name__))
    return cache_path("graphs", f"{graph.name}-{key}.json")


def read_choice(path: Path) -> Choice | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Choice)
    except (OSError, msgspec.DecodeError):
        return None


def remembered() -> list[Choice]:
    """For this processor, the latest for each network and size."""
    paths = sorted(stored_folder("graphs").glob("*.json"), key=lambda path: path.stat().st_mtime)
    own = (c for c in map(read_choice, paths) if c and c.processor == processor())
    return [*{(c.network, *c.shape, *c.milliseconds): c for c in own}.values()]


def choose(graph: Graph, files: Mapping[Format, Path], path: Path, threads: int) -> None:
    """The first file is the reference. The runs take turns, so that a busy spell hits them all."""
    assert graph.sample
    inputs, core, requests = list(graph.sample()), ov.Core(), dict[Format, Any]()
    times: dict[Format, float | None] = dict.fromkeys(files)
    for each, file in files.items():
        try:
            request = compiled(core, file, options(each.dtype, 1, threads)).create_infer_request()
        except HoikitError:  # a dtype can be listed, and yet have no kernels
            if not requests:
                raise
            continue
        outputs = request.infer(inputs).to_tuple()
        if not requests:
            reference = outputs
        if not requests or graph.gap(reference, outputs) <= ROUGH:
            requests[each] = request
    for _ in range(RUNS):
        for each, request in requests.items():
            start = time.perf_counter()
            request.infer(inputs)
            times[each] = min(1000 * (time.perf_counter() - start), times[each] or float("inf"))
    best = next(iter(requests))
    for each in requests:
        best = each if (times[each] or 0) < GAIN * (times[best] or 0) else best
    named = {str(each): ms for each, ms in times.items()}
    choice = Choice(graph.name, [*inputs[0].shape], processor(), best, named)
    with atomic(path) as scratch:
        scratch.write_bytes(msgspec.json.encode(choice))


def options(dtype: str, streams: int, threads: int) -> dict[str, Any]:
    return {
        "INFERENCE_PRECISION_HINT": dtype,
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": threads // streams * streams,
        "CPU_RUNTIME_CACHE_CAPACITY": 120,  # kernels for shapes seen; 5,000 would take 0.5 GB
        "ENABLE_CPU_PINNING": False,  # pinned threads of two processes would share the cores
    } | ({"ENABLE_HYPER_THREADING": True} if streams > 1 else {})


def compiled(core: Any, path: Path, settings: dict[str, Any]) -> Any:
    try:
        return core.compile_model(path, "CPU", settings)
    except RuntimeError as error:
        reason = str(error).strip().rpartition("\n")[2]
        raise HoikitError(f"{path}: cannot be loaded: {reason}") from error
