"""Training, for every model."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hoikit import launch
from hoikit.errors import require
from hoikit.files import PathLike

__all__ = ["train"]


def train(
    recipe: PathLike,
    *,
    data: PathLike | Sequence[PathLike],
    output: PathLike,
    val: PathLike | None = None,
    boxes_only: PathLike | Sequence[PathLike] = (),
    epochs: int | None = None,
    resume: bool = False,
    start: PathLike | None = None,
    detector: PathLike | None = None,
    settings: Mapping[str, Any] | Sequence[str] = (),
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Train a model into the new folder `output`, which `hoikit.load` then opens.

    `recipe` is a model's name, a shipped recipe's name or a YAML file. `settings` changes it, as a
    mapping or as "key=value" texts. A duet starts from the shipped head, unless `start` is a
    trained folder or "scratch". `detector` replaces the recipe's. Returns a short report.
    For duet, `data` may be a folder with a sub-folder of photos for each phrase.
    """
    from hoikit import cores
    from hoikit.runtime import resolve_device
    from hoikit.training import run
    from hoikit.training.job import Job
    from hoikit.training.recipe import read_changes, resolve
    from hoikit.training.sources import read_sources

    folder, leader = Path(output), launch.rank() == 0
    if leader:
        run.check_folder(folder, resume)
    device = resolve_device(device)
    sources = read_sources(_listed(data), _listed(boxes_only), val)
    settings = read_changes(settings) | ({} if start is None else {"start": os.fspath(start)})
    other = None if detector is None else os.fspath(detector)
    job_class, chosen = resolve(recipe, settings, sources.photo_count, epochs, other)
    if issubclass(task_class := job_class.task_for(sources), Job):
        require("train", "lightning", "tensorboard")
        from hoikit.training.trainer import (  # slow, so only once the input is sound
            check_batch,
            fit,
        )

        check_batch(chosen.schedule)
    if resume:
        run.check_unchanged(folder, chosen, sources)
    with cores.limited(threads):
        cores.limit_torch()
        job = task_class.create(chosen, sources, device)
        if leader and not resume:
            run.start(folder, chosen, sources)
        best = fit(job, folder, job.sources.val, device) if isinstance(job, Job) else {}
        report = {"model": str(folder)} | ({"best": best} if best else {})
        return report | job.save(folder) if leader else {}


def _listed(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
