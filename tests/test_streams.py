"""Several photos at once: order, errors, limits, and batches."""

import threading
import time
from itertools import count, islice

import numpy as np
import pytest
import tiny
import torch

import hoikit
from hoikit.inference import opening
from hoikit.models.folder import MODELS
from hoikit.runtime import cuda
from hoikit.runtime.batching import MOST, Batcher
from hoikit.runtime.pytorch import TorchBackend
from hoikit.runtime.streams import FEW, in_streams


def overlap(work, items, streams):
    backend = TorchBackend()
    backend.max_streams = streams
    return in_streams(work, items, backend)


def test_a_back_end_is_told_its_streams():
    backend = TorchBackend()
    backend.max_streams = 3
    told = [result() for result in in_streams(lambda _: backend.streams, range(9), backend)]
    assert told == [3] * 9 and backend.streams == 1
    assert {r() for r in in_streams(lambda _: backend.streams, range(FEW), backend)} == {1}


@pytest.mark.parametrize("streams", [1, 3])
def test_results_and_errors_keep_their_order(streams):
    def work(number):
        time.sleep(0.001 * (number % 3))
        return 1 / (number - 7)

    def items():
        yield from range(20)
        raise KeyError

    found = []
    with pytest.raises(KeyError):
        for result in overlap(work, items(), streams):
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


PHOTOS = [tiny.photo(n, (64, 96) if n % 4 == 0 else (96, 64)) for n in range(FEW + 16)]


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
    monkeypatch.setattr(opening, "open_backend", lambda _: cuda.CudaBackend("cpu"))
    together = best(hoikit.load(trained(model), threshold=0).stream(PHOTOS))
    assert max(sizes) > 1 and any(together)
    assert together == pytest.approx(best(map(alone.detect, PHOTOS)), rel=1e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("model", MODELS)
def test_a_list_scores_as_its_photos_do_alone(trained, model, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    detector = hoikit.load(trained(model), device=device, threshold=0)
    alone, close = best(map(detector.detect, PHOTOS)), 0.03 if device == "cuda" else 1e-4
    assert any(alone) and best(detector.stream(PHOTOS)) == pytest.approx(alone, abs=close)


def test_an_iterator_is_not_read_ahead(trained):
    numbers = count()
    scenes = hoikit.load(trained("duet"), device="cpu").stream(tiny.photo(n) for n in numbers)
    assert len(list(islice(scenes, FEW + 3))) == next(numbers)
