"""One job among the processes of `torchrun`."""

from collections.abc import Callable
from datetime import timedelta

from hoikit import launch


def share(count: int, rank: int) -> slice:
    """The run of so many sources that one process takes."""
    return slice(count * rank // launch.processes(), count * (rank + 1) // launch.processes())


def share_out(work: Callable[[], None], join: Callable[[], None]) -> None:
    """Every process works, and then the first joins what they left on the file system."""
    if launch.processes() == 1:
        work()
        return join()
    from torch import distributed

    distributed.init_process_group("gloo", timeout=timedelta(days=7))  # one share may be slow
    try:
        work()
        distributed.barrier()
        if launch.rank() == 0:
            join()
        distributed.barrier()  # torchrun stops everyone as soon as one exits with a failure
    finally:
        distributed.destroy_process_group()
