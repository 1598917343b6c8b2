"""One detection job among the processes of `torchrun`."""

import uuid
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path

from hoikit import launch
from hoikit.data import read_scenes, write_scenes
from hoikit.scene import Scene


def share_out(output: Path, detect: Callable[[slice], Iterable[Scene]], count: int) -> None:
    """Each process takes a run of the images, and the first joins their scenes in order.

    The parts lie beside the output, so several machines need a file system in common.
    """
    from torch import distributed

    rank, processes = launch.rank(), launch.processes()
    distributed.init_process_group("gloo", timeout=timedelta(days=7))  # one share may be slow
    token = [uuid.uuid4().hex[:12]]
    distributed.broadcast_object_list(token)
    parts = [output.with_name(f".{token[0]}.{number}.jsonl") for number in range(processes)]
    try:
        share = slice(count * rank // processes, count * (rank + 1) // processes)
        write_scenes(detect(share), parts[rank])
        distributed.barrier()
        if rank == 0:
            write_scenes((scene for part in parts for scene in read_scenes(part)), output)
        distributed.barrier()  # torchrun stops everyone as soon as one exits with a failure
    finally:
        parts[rank].unlink(missing_ok=True)
        distributed.destroy_process_group()
