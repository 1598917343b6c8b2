"""One trainer for every model: several processes, accumulation, and runs that are cut short."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tiny
import torch
import yaml
from safetensors.numpy import load_file

import hoikit
from hoikit import HoikitError, launch
from hoikit.models.folder import MODELS
from hoikit.training import trainer
from hoikit.training.jobs.duet import DuetJob
from hoikit.training.recipe import read_changes, resolve
from hoikit.training.sources import read_sources

LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def torchrun(*arguments):
    import socket

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--master-addr", "127.0.0.1", "--master-port", str(port), "-m", "hoikit"]
    return subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, env=LOOPBACK
    )


def recipe_file(path, model, changes):
    path.write_text(yaml.safe_dump({"model": model} | read_changes(changes)))
    return path


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_two_processes_give_the_gradient_of_their_joint_batch(small, labels, tmp_path):
    """One step of plain SGD, so that the change in the weights is the gradient itself."""
    changes = small["phrasehoi"] | {"schedule.epochs": 1, "schedule.batch_size": 8, "dropout": 0}
    changes |= {"schedule.optimiser": "sgd", "schedule.clip": None, "schedule.warmup_steps": 0}
    changes |= {"cached_views": 2, "head_rate": 1}
    for name, rate in (("start", 0), ("one", 1)):
        recipe = recipe_file(tmp_path / "r.yaml", "phrasehoi", changes | {"schedule.rate": rate})
        hoikit.train(recipe, data=labels, output=tmp_path / name, device="cpu")
    options = "--data", labels, "--val", labels, "--output", tmp_path / "two", "--device", "cpu"
    result = torchrun("train", recipe, *options)
    assert result.returncode == 0, result.stderr
    found = hoikit.load(tmp_path / "two", threshold=0, device="torch-cpu").stream(labels)
    whole = hoikit.evaluate(labels, found, least=1)["mean"]
    assert json.loads(result.stdout.replace("{}", ""))["best"]["map"] == pytest.approx(
        whole, abs=0.01
    )
    start, one, two = (weights(tmp_path / name) for name in ("start", "one", "two"))
    assert np.abs(start["heads.phrase.4.weight"] - one["heads.phrase.4.weight"]).max() > 0.01
    for name, value in start.items():
        np.testing.assert_allclose(value - two[name], value - one[name], atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("model", [*MODELS, "detector"])
def test_each_process_validates_its_share_and_they_get_one_process_s_figure(
    model, small, labels, monkeypatch
):
    job_class, recipe = resolve(model, small[model], 8)
    job = job_class.create(recipe, read_sources([labels], val=labels), "cpu")
    job.network.eval()
    whole, parts = job.validate(job.sources.val, lambda part: [part]), []
    monkeypatch.setattr(launch, "processes", lambda: 2)
    for rank in (0, 1):
        monkeypatch.setattr(launch, "rank", lambda rank=rank: rank)
        assert len(list(job.predict_val())) == 4
        shared = job.validate(job.sources.val, lambda part: parts.append(part) or parts)
    assert shared == whole


def test_accumulation_gives_the_gradient_of_the_whole_batch(small, labels, tmp_path):
    changes = small["duet"] | {"schedule.optimiser": "sgd", "schedule.rate": 0.01}
    changes |= {"head.dropout": 0, "head.feature_dropout": 0, "schedule.warmup_steps": 0}
    for parts in (1, 2):
        settings = changes | {"schedule.accumulate": parts}
        hoikit.train("duet", data=labels, output=tmp_path / str(parts), settings=settings)
    whole, parts = weights(tmp_path / "1"), weights(tmp_path / "2")
    for name in whole:
        np.testing.assert_allclose(parts[name], whole[name], atol=1e-4, rtol=2e-3)


def test_detection_is_shared_out(trained, labels, tmp_path):
    folder, output = trained("duet"), tmp_path / "out" / "scenes.jsonl"
    expected = list(hoikit.load(folder, threshold=0, device="cpu").stream(labels))
    options = "--model", folder, "--threshold", 0, "--output", output, "--device", "cpu"
    result = torchrun("detect", labels, *options)
    assert result.returncode == 0, result.stderr
    found = list(hoikit.read_scenes(output))
    assert [os.path.realpath(s.image) for s in found] == [
        os.path.realpath(s.image) for s in expected
    ]
    assert [len(s.interactions) for s in found] == [len(s.interactions) for s in expected]
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 1)])
def test_a_killed_run_resumes_to_the_same_weights(small, labels, tmp_path, blow, status):
    changes = small["phrasehoi"] | {"schedule.epochs": 14, "cached_views": 0, "dropout": 0.1}
    recipe, killed = recipe_file(tmp_path / "r.yaml", "phrasehoi", changes), tmp_path / "killed"
    command = [
        sys.executable,
        "-m",
        "hoikit",
        "train",
        recipe,
        "--data",
        labels,
        "--output",
        killed,
    ]
    with subprocess.Popen([*command, "--device", "cpu"]) as child:
        while not (killed / trainer.LAST).exists() and child.poll() is None:
            time.sleep(0.01)
        child.send_signal(blow)
    assert child.returncode == status and not (killed / "config.json").exists()
    hoikit.train(recipe, data=labels, output=killed, resume=True, device="cpu")
    hoikit.train(recipe, data=labels, output=tmp_path / "whole", device="cpu")
    np.testing.assert_equal(weights(killed), weights(tmp_path / "whole"))


@pytest.mark.parametrize("model", MODELS)
def test_mixed_precision_validation_and_the_best_checkpoint(model, small, labels, tmp_path):
    changes = small[model] | {"schedule.dtype": "bf16-mixed", "schedule.accumulate": 2}
    report = hoikit.train(model, data=labels, val=labels, output=tmp_path / "run", settings=changes)
    best = torch.load(tmp_path / "run" / trainer.BEST, weights_only=True)
    assert best["epoch"] + 1 == report["best"]["epoch"]
    name, saved = next((n, w) for n, w in weights(tmp_path / "run").items() if n.endswith("bias"))
    kept = next(value for key, value in best["state_dict"].items() if key.endswith(name))
    np.testing.assert_allclose(saved, kept.cpu(), atol=1e-3)
    assert (tmp_path / "run" / trainer.LAST).exists()


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_state(
    small, labels, tmp_path, monkeypatch
):
    losses, calls = DuetJob.losses, iter([1, 1, 1, float("nan")])
    with monkeypatch.context() as patch:
        patch.setattr(DuetJob, "losses", lambda *a: {"pairs": losses(*a)["pairs"] * next(calls)})
        with pytest.raises(HoikitError, match="became nan in epoch 2, step 2"):
            hoikit.train("duet", data=labels, output=tmp_path, settings=small["duet"])
    state = torch.load(tmp_path / trainer.LAST, weights_only=True)
    assert state["epoch"] == 0 and all(w.isfinite().all() for w in state["state_dict"].values())


def test_resuming_with_anything_else_is_refused_by_name(trained, small, labels, tmp_path):
    def resume(model="duet", data=labels, **changes):
        settings = small[model] | changes
        hoikit.train(model, data=data, output=trained("duet"), settings=settings, resume=True)

    with pytest.raises(HoikitError, match=r"another recipe: seed was 0 and is now 1"):
        resume(seed=1)
    with pytest.raises(HoikitError, match="another model"):
        resume("consnet")
    other = tiny.dataset(tmp_path, first=40)
    with pytest.raises(HoikitError, match="other labels"):
        resume(data=other)
    (tmp_path / "vocabulary.csv").write_text("verb,object\nhold,cup\nhold,horse\nfeed,horse")
    with pytest.raises(
        HoikitError, match="another vocabulary: it differs in feed horse, ride horse"
    ):
        resume(data=other)
    with pytest.raises(HoikitError, match="no run to resume"):
        hoikit.train("duet", data=labels, output=tmp_path / "new", resume=True)
