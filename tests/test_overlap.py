"""Several photos at once: order, errors, limits, and batches."""

import threading
import time
from itertools import count, islice

import numpy as np
import pytest
import tiny
import torch

import hoikit
from hoikit.inference.backends import cuda
from hoikit.inference.backends.batching import MOST, Batcher
from hoikit.inference.opening import build, configure
from hoikit.models.folder import MODELS
from hoikit.overlap import ALONE, overlap


@pytest.mark.parametrize("width", [1, 3])
def test_results_and_errors_keep_their_order(width):
    def work(number):
        time.sleep(0.001 * (number % 3))
        return 1 / (number - 7)

    def items():
        yield from range(20)
        raise KeyError

    found = []
    with pytest.raises(KeyError):
        for result in overlap(work, items(), width):
            try:
                found.append(result())
            except ZeroDivisionError:
                found.append(None)
    assert found == [None if n == 7 else 1 / (n - 7) for n in range(20)]


def test_reading_ahead_is_bounded_and_leaves_no_thread():
    numbers, before = count(), threading.active_count()
    results = overlap(str, numbers, 3)
    assert [result() for result in islice(results, 50)][-1] == "49"
    results.close()
    assert next(numbers) <= 56 and threading.active_count() == before


def test_batches_hold_one_shape_and_each_caller_gets_its_own_rows():
    sizes = []

    def run(batch):
        time.sleep(0.01)
        sizes.append(len(batch))
        if batch[0][0].shape == (1, 4):
            raise MemoryError
        return [np.concatenate([rows + image.sum() for image, rows in batch])]

    def call(n):
        return batcher(np.full((1, 2 + n % 3), n), np.arange(1 + n)[:, None])[0]

    batcher = Batcher(run, threading.Lock(), ragged=1)
    for n, result in enumerate(overlap(call, range(100), 32)):
        if n % 3 == 2:
            with pytest.raises(MemoryError):
                result()
        else:
            assert result().ravel().tolist() == [row + n * (2 + n % 3) for row in range(1 + n)]
    assert sum(sizes) == 100 and max(sizes) == MOST and {*sizes} <= {1, 2, 4, 8}


PHOTOS = [tiny.photo(n, (64, 96) if n % 4 == 0 else (96, 64)) for n in range(ALONE + 16)]


def best(scenes):
    return [scene.interactions[0].score if scene.interactions else 0 for scene in scenes]


@pytest.mark.parametrize("model", MODELS)
def test_mixed_sizes_score_the_same_in_batches_and_alone(trained, model, monkeypatch):
    """The GPU's back end, in float32 on the CPU."""
    sizes, runner = [], cuda.runner

    def slow(network, mixed):
        def run(*inputs):
            time.sleep(0.02)
            sizes.append(len(inputs[0]))
            return runner(network, mixed)(*inputs)

        return run

    monkeypatch.setattr(cuda, "runner", slow)
    alone = hoikit.load(trained(model), device="torch-cpu", threshold=0)
    opened = build(*configure(trained(model)), cuda.CudaBackend("cpu"), {})
    together = best(hoikit.Detector(opened, 0).stream(PHOTOS))
    assert max(sizes) > 1 and any(together)
    assert together == pytest.approx(best(map(alone.detect, PHOTOS)), rel=1e-3)


@pytest.mark.parametrize(("device", "graphs"), [("cpu", "0"), ("cuda", "0"), ("cuda", "1")])
@pytest.mark.parametrize("model", MODELS)
def test_a_list_scores_as_its_photos_do_alone(trained, model, device, graphs, monkeypatch):
    monkeypatch.setenv("HOIKIT_CUDA_GRAPHS", graphs)
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    detector = hoikit.load(trained(model), device=device, threshold=0)
    alone, close = best(map(detector.detect, PHOTOS)), 0.03 if device == "cuda" else 1e-4
    assert any(alone) and best(detector.stream(PHOTOS)) == pytest.approx(alone, abs=close)


def test_an_iterator_is_not_read_ahead(trained):
    numbers = count()
    scenes = hoikit.load(trained("duet"), device="cpu").stream(tiny.photo(n) for n in numbers)
    assert len(list(islice(scenes, ALONE + 3))) == next(numbers)
