"""Training, for every model."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from hoikit.errors import HoikitError, require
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
    settings: Mapping[str, Any] | Sequence[str] = (),
    device: str = "auto",
) -> dict[str, Any]:
    """Train a model into the new folder `output`, which `hoikit.load` then opens.

    `recipe` is a model's name, a shipped recipe's name or a YAML file. `settings` changes it, as a
    mapping or as "key=value" texts. Returns a short report.
    """
    require("train", "lightning", "tensorboard", "torch_geometric", "yaml")
    from hoikit.inference.backends import resolve_device
    from hoikit.training import run
    from hoikit.training.recipe import apply, read_changes, read_recipe
    from hoikit.training.sources import read_sources

    folder, leader = Path(output), os.environ.get("RANK", "0") == "0"
    keys = read_recipe(recipe)
    model = keys["model"]
    keys |= read_changes(settings) | ({} if epochs is None else {"schedule.epochs": epochs})
    if keys["model"] != model:
        raise HoikitError("the model is chosen by the recipe, not by a setting")
    if leader:
        run.check_folder(folder, resume)

    import torch

    from hoikit.training.trainer import fit

    device = resolve_device(device)
    job_class = import_module(f"hoikit.training.jobs.{model}").JOB
    chosen = apply(job_class.defaults(device), keys)
    sources = read_sources(_listed(data), _listed(boxes_only), val, chosen.unseen)
    if resume:
        run.check_unchanged(folder, chosen, sources)
    torch.manual_seed(chosen.seed)
    job = job_class(chosen, sources, device)
    if leader and not resume:
        run.start(folder, chosen, sources)
    best = fit(job, folder, sources.val, device)
    report = {"model": str(folder)} | ({"best": best} if best else {})
    return report | job.save(folder) if leader else {}


def _listed(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
