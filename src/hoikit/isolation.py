"""Running a function in a process of its own, which takes its memory or its crash with it."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from hoikit.errors import HoikitError

T = TypeVar("T")


def isolated(failure: str, function: Callable[..., T], *arguments: Any) -> T:
    """The function's result or its error. `failure` is the message for a process that dies.

    multiprocessing would import the user's script again, and so run it if it has no main guard.
    """
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((function, arguments)),
        capture_output=True,
    )
    if child.returncode:
        last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise HoikitError(f"{failure} ({last or f'status {child.returncode}'})")
    result = pickle.loads(child.stdout)  # written by our own child
    if isinstance(result, Exception):
        raise result
    return result


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as parent:
        os.dup2(2, 1)  # libraries print
        work, given = pickle.load(sys.stdin.buffer)  # written by our own parent
        try:
            outcome = work(*given)
        except (HoikitError, OSError) as error:
            outcome = error
        pickle.dump(outcome, parent)
