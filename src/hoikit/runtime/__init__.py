"""What runs the networks: OpenVINO on a CPU, PyTorch on CUDA."""

import ctypes
import logging
import re
import sys

from hoikit import launch
from hoikit.cores import limit_torch
from hoikit.errors import HoikitError
from hoikit.runtime.graph import Backend

log = logging.getLogger(__name__)

DEVICES = "auto, cpu, cuda, cuda:N, torch-cpu"


def open_backend(device: str = "auto") -> Backend:
    """`torch-cpu` is the float32 reference that the tuned paths are measured against."""
    device = resolve_device(device)
    if device == "cpu":
        from hoikit.runtime.openvino import OpenVinoBackend

        return OpenVinoBackend()
    limit_torch()
    if device == "torch-cpu":
        from hoikit.runtime.pytorch import TorchBackend

        return TorchBackend()
    from hoikit.runtime.cuda import CudaBackend

    return CudaBackend(device)


def resolve_device(device: str) -> str:
    device = device.strip().lower()
    if not re.fullmatch(r"auto|cpu|torch-cpu|cuda(:\d+)?", device):
        raise HoikitError(f"unknown device {device!r}; choose from {DEVICES}")
    if device == "auto":
        device = "cuda" if _gpus() else "cpu"
        if device == "cuda" and not _has_kernels(launch.local_rank() % _gpus()):
            log.warning("using the CPU, since this build of PyTorch has no kernels for the GPU")
            return "cpu"
    if device == "cuda" and (rank := launch.local_rank()):
        device = f"cuda:{rank % max(_gpus(), 1)}"  # one process cannot keep a fast card busy
    if device.startswith("cuda"):
        if (index := int(device.partition(":")[2] or 0)) >= (count := _gpus()):
            raise HoikitError(
                f"device {device} is not available: PyTorch sees {count} CUDA devices"
            )
        if not _has_kernels(index):
            raise HoikitError(f"device {device}: this build of PyTorch has no kernels for that GPU")
    return device


def _has_kernels(index: int) -> bool:
    """A binary runs on the later GPUs of its own generation, and PTX on every later one."""
    import torch

    gpu = torch.cuda.get_device_capability(index)
    for kind, number, only in re.findall(
        r"(sm|compute)_(\d+)(a?)", " ".join(torch.cuda.get_arch_list())
    ):
        built = divmod(int(number), 10)
        if built == gpu or (not only and built < gpu and (kind == "compute" or built[0] == gpu[0])):
            return True
    return False


def _gpus() -> int:
    try:  # with no driver there is no need to spend seconds importing PyTorch
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
