"""The one training loop, on Lightning."""

import logging
import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import Checkpoint, RichProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader, Dataset

from hoikit import launch
from hoikit.errors import HoikitError, first_line
from hoikit.files import atomic
from hoikit.models import migration
from hoikit.progress import console
from hoikit.training.job import Job
from hoikit.training.recipe import Schedule
from hoikit.training.sources import Source

log = logging.getLogger(__name__)

LAST, BEST = "checkpoints/last.ckpt", "checkpoints/best.ckpt"
REPORT_SECONDS = 20  # the bar covers only one epoch, and a log has no bar


def rate_factor(schedule: Schedule, step: int, steps: int) -> float:
    length = min(schedule.warmup_steps, steps // 4)  # or a short run would never reach its rate
    ramp = min(step / length, 1) if length else 1
    warmup = schedule.warmup_from + (1 - schedule.warmup_from) * ramp
    if schedule.drop_at is None:
        return warmup * (1 + math.cos(math.pi * step / steps)) / 2
    return warmup * (1 if step < schedule.drop_at * steps else 0.1)


class Batches(Dataset):
    """One process's batches for one epoch.

    Every random choice follows from the seed and the position in the run, so a resumed run needs no
    generator state, and several processes see the samples that one would.
    """

    def __init__(self, job: Job, epoch: int, rank: int = 0, processes: int = 1) -> None:
        self.job, self.key = job, (job.recipe.seed, epoch)
        schedule = job.recipe.schedule
        self.steps = job.plan(np.random.default_rng(self.key))[: schedule.steps_per_epoch]
        self.parts, self.rank, self.processes = schedule.accumulate, rank, processes

    def __len__(self) -> int:
        return len(self.steps) * self.parts

    def __getitem__(self, index: int) -> Any:
        step, part = divmod(index, self.parts)
        samples = self.steps[step]
        first, stride = part * self.processes + self.rank, self.parts * self.processes
        places = np.arange(first, len(samples), stride)
        randoms = [np.random.default_rng((*self.key, step, place)) for place in places]
        return self.job.collate(samples[places], randoms)


class Loop(lightning.LightningModule):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, self.network, self.schedule = job, job.network, job.recipe.schedule

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.job.keep(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.job.restore(checkpoint)

    def train_dataloader(self) -> DataLoader:
        batches = Batches(self.job, self.current_epoch, self.global_rank, self.trainer.world_size)
        return DataLoader(batches, batch_size=None, num_workers=self.schedule.workers)

    def training_step(self, batch: Any, index: int) -> torch.Tensor:
        place = [self.job.recipe.seed, self.current_epoch, index, self.global_rank]
        seed = int(np.random.SeedSequence(place).generate_state(1)[0])
        (torch.cuda if self.on_gpu else torch.default_generator).manual_seed(seed)  # for dropout
        terms = self.job.losses(batch)
        loss = torch.stack(list(terms.values())).sum()
        if not loss.isfinite():
            raise HoikitError(
                f"the loss became {loss.item()} in epoch {self.current_epoch + 1}, step {index + 1}"
                f"; {LAST} keeps the last good state, if any. Try a lower schedule.rate"
            )
        self.log("loss", loss, prog_bar=True, batch_size=1)
        self.log_dict({f"terms/{name}": term for name, term in terms.items()}, batch_size=1)
        return loss

    def configure_optimizers(self) -> Any:
        schedule, groups = self.schedule, self.job.parameter_groups()
        # Lightning will not clip the gradients of a fused optimiser in mixed precision, and fused
        # SGD leaves its momentum unset if float16 overflows in the first step.
        dtype = self.trainer.precision
        fused = dtype == "32-true" or (not schedule.clip and dtype != "16-mixed")
        shared = {"lr": schedule.rate, "weight_decay": schedule.weight_decay, "fused": fused}
        optimiser: torch.optim.Optimizer
        if schedule.optimiser == "sgd":
            optimiser = torch.optim.SGD(groups, momentum=schedule.momentum, **shared)
        else:
            optimiser = torch.optim.AdamW(groups, betas=(schedule.momentum, 0.999), **shared)
        steps = len(Batches(self.job, 0).steps) * schedule.epochs
        rates = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: rate_factor(schedule, step, steps)
        )
        return [optimiser], [{"scheduler": rates, "interval": "step"}]


def _gather(value: Any) -> list[Any]:
    values = [value] * launch.processes()
    if launch.processes() > 1:
        torch.distributed.all_gather_object(values, value)
    return values


class Keeper(Checkpoint):
    """After each epoch: validate, save the last and the best state, and say how long is left."""

    def __init__(self, folder: Path, val: Source | None) -> None:
        self.folder, self.val = folder, val
        self.best: dict[str, float] = {}
        self.started = self.reported = time.monotonic()
        self.done = 0  # epochs, since this process started

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state["best"]

    def on_train_epoch_end(self, trainer: lightning.Trainer, loop: Any) -> None:
        if not all(w.isfinite().all() for w in loop.parameters() if w.requires_grad):
            raise HoikitError(f"the weights became non-finite; {LAST} keeps the last good state")
        epoch, schedule = trainer.current_epoch + 1, loop.schedule
        if self.val and (epoch % schedule.validate_every == 0 or epoch == schedule.epochs):
            score = self._validate(loop, self.val, epoch)
            if score >= self.best.get("map", 0):
                self.best = {"epoch": epoch, "map": score}
                trainer.save_checkpoint(self.folder / BEST, weights_only=True)
        if epoch % schedule.checkpoint_every == 0 or epoch == schedule.epochs:
            trainer.save_checkpoint(self.folder / LAST, weights_only=False)
        self.done += 1
        if trainer.is_global_zero and (now := time.monotonic()) - self.reported > REPORT_SECONDS:
            left = (now - self.started) / self.done * (schedule.epochs - epoch)
            log.info(
                "epoch %d of %d, with about %.1f minutes left", epoch, schedule.epochs, left / 60
            )
            self.reported = now

    def _validate(self, loop: Any, val: Source, epoch: int) -> float:
        loop.network.eval()
        # Each process has its own batch statistics, and the first one's are those that are saved.
        for buffer in loop.network.buffers() if launch.processes() > 1 else ():
            torch.distributed.broadcast(buffer, 0)
        score = loop.job.validate(val, _gather)
        loop.network.train()
        if launch.rank() == 0:
            loop.logger.log_metrics({"val/map": score}, loop.global_step)
            log.info("epoch %d: mAP %.2f on %s", epoch, score, val.path)
        return score


class Store(TorchCheckpointIO):
    """Writes atomically, and reads only tensors and plain values."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        with atomic(path) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            return stored | {"state_dict": migration.weights(stored["state_dict"])}
        except Exception as error:  # a damaged archive fails in many ways
            raise HoikitError(f"{path}: is not a checkpoint: {first_line(error)}") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide Lightning's advice, which is about arguments that our users cannot reach."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _repeatable(wanted: bool) -> Iterator[None]:
    """With several threads, the gradient of an indexed tensor is summed in a varying order."""
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(wanted or before)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def check_batch(schedule: Schedule) -> None:
    if schedule.batch_size % (launch.processes() * schedule.accumulate):
        raise HoikitError(
            f"schedule.batch_size ({schedule.batch_size}) must divide evenly among "
            f"{launch.processes()} process(es) x {schedule.accumulate} accumulated part(s)"
        )


def fit(job: Job, folder: Path, val: Source | None, device: str) -> dict[str, float]:
    """Train, from the folder's last checkpoint if it has one, and leave the best weights in place.

    Returns the best epoch and its score, or nothing when there is no validation set.
    """
    schedule: Schedule = job.recipe.schedule
    cuda, launched = device.startswith("cuda"), launch.launched()
    local, processes = launch.local_processes(), launch.processes()
    if cuda and local > torch.cuda.device_count():
        raise HoikitError(f"training needs a GPU for each of this machine's {local} processes")
    dtype = schedule.dtype
    if dtype == "auto":
        dtype = "bf16-mixed" if cuda and torch.cuda.is_bf16_supported(False) else "32-true"
    keeper, store = Keeper(folder, val), Store()
    bar = [RichProgressBar(console_kwargs={"stderr": True})] if console.is_terminal else []
    with _quiet(), _repeatable(not cuda):  # on a GPU, some of our operators have no such mode
        trainer = lightning.Trainer(
            accelerator="cuda" if cuda else "cpu",
            devices=[int(device.partition(":")[2] or 0)] if cuda and not launched else local,
            num_nodes=processes // local,
            strategy="ddp" if processes > 1 else "auto",
            plugins=[store, TorchElasticEnvironment() if launched else LightningEnvironment()],
            precision=dtype,
            max_epochs=schedule.epochs,
            accumulate_grad_batches=schedule.accumulate,
            gradient_clip_val=schedule.clip,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            callbacks=[keeper, *bar],
            enable_progress_bar=bool(bar),
            enable_model_summary=False,
            logger=TensorBoardLogger(folder, "logs", version="", default_hp_metric=False),
            log_every_n_steps=10,
        )
        loop = Loop(job).train()
        try:
            trainer.fit(loop, ckpt_path=folder / LAST if (folder / LAST).exists() else None)
        except SIGTERMException:  # which would exit as if all went well
            raise HoikitError(
                f"{folder}: training was stopped; continue it with --resume"
            ) from None
    if keeper.best and trainer.is_global_zero:
        loop.load_state_dict(store.load_checkpoint(folder / BEST)["state_dict"])
    job.network.to(device if cuda else "cpu").eval()
    return keeper.best
