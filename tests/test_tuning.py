"""Number formats, threads, and the text tower's tokens."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, trainers

import hoikit
from hoikit import cores
from hoikit.models.encoders.tokens import tokenizer_for
from hoikit.runtime import choosing
from hoikit.runtime.buckets import bucket
from hoikit.runtime.graph import Graph
from hoikit.runtime.pytorch import TorchBackend
from hoikit.runtime.streams import in_streams


@pytest.mark.parametrize(
    ("seconds", "errors", "chosen"),
    [
        ([9, 5, 3, 2], [0, 0, 0, 0], "int8+bf16"),
        ([9, 5, 3, 2], [0, 0, 0, 0.5], "int8+f32"),
        ([9, None, 3, None], [0, 0, 0, 0], "int8+f32"),  # listed, but it does not compile
        ([9, 5, 3, 2], [0, 0, np.nan, 0.5], "bf16"),
        ([9, 30, 12, 8.9], [0, 0, 0, 0], "f32"),  # emulated, slower, and no real gain
    ],
)
def test_the_fastest_exact_enough_format_is_remembered(
    tmp_path, monkeypatch, seconds, errors, chosen
):
    clock = [0.0]

    def compiled(core, number, options):
        if seconds[number] is None:
            raise hoikit.HoikitError("cannot be loaded")

        def infer(inputs):
            clock[0] += seconds[number]
            return SimpleNamespace(to_tuple=lambda: (np.ones(3) + errors[number],))

        return SimpleNamespace(create_infer_request=lambda: SimpleNamespace(infer=infer))

    monkeypatch.setattr(choosing, "compiled", compiled)
    monkeypatch.setattr(choosing, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    files = {format: number for number, format in enumerate(choosing.FORMATS)}
    choosing.choose(
        Graph("net", "", (), 0, sample=lambda: [np.ones(3)]), files, tmp_path / "choice.json", 2
    )
    assert str(choosing.read_choice(tmp_path / "choice.json").format) == chosen


def test_float32_is_always_a_candidate(monkeypatch):
    monkeypatch.setenv("HOIKIT_FORMATS", "bf16")
    assert choosing.allowed()[0] == choosing.FLOAT32 and not any(f.int8 for f in choosing.allowed())


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "150000 100000"}, 2),
        ({"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_quota(tmp_path, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": "0::/pod/box"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cores.quota(tmp_path) == expected


@pytest.mark.parametrize(
    ("visible", "quota", "streams"), [(16, None, 8), (64, None, 16), (64, 2, 2)]
)
def test_streams_scale_with_the_cores_that_are_allowed(monkeypatch, visible, quota, streams):
    monkeypatch.setattr(cores, "visible", lambda: visible)
    monkeypatch.setattr(cores, "quota", lambda: quota)
    backend, inside, most = TorchBackend(), set(), []
    backend.max_streams = cores.streams(threads := cores.threads())
    assert choosing.options("f32", streams, threads)["INFERENCE_NUM_THREADS"] == (quota or visible)

    def work(number):
        inside.add(number)
        time.sleep(0.05)
        most.append(len(inside))
        inside.remove(number)

    for result in in_streams(work, range(4 + 3 * streams), backend):
        result()
    assert max(most) == streams


def test_buckets_are_few_and_waste_little():
    assert all(n <= bucket(n) <= 1.5 * n and n <= bucket(n, 4) <= 1.25 * n for n in range(5000))
    assert len({bucket(n) for n in range(1, 4097)}) == 24


@pytest.mark.parametrize("model", ["duet", "consnet"])
def test_padding_changes_no_score(trained, monkeypatch, model):
    def scores():
        detector = hoikit.load(trained(model), device="cpu", threshold=0)
        return [link.score for link in detector.detect(tiny.photo(1)).interactions]

    expected = scores()
    for module in ("duet.inputs", "consnet.predictor", "encoders.siglip"):
        monkeypatch.setattr(f"hoikit.models.{module}.bucket", lambda count, *_: count + 9)
    assert expected and scores() == pytest.approx(expected, abs=1e-5)


def test_no_count_of_cores_leaves_many_idle():
    assert all(n // cores.streams(n) * cores.streams(n) >= 0.8 * n for n in range(1, 257))


def test_threads_reach_the_networks(trained, cli):
    backend = hoikit.load(trained("duet"), device="cpu", threads=1).model.backend
    assert backend.max_streams == 1
    assert {
        n.network.get_property("INFERENCE_NUM_THREADS") for n in backend._compiled.values()
    } == {1}
    assert cli("--version").stdout.startswith("hoikit 0.") and "threads: " in cli("info").stdout


@pytest.fixture(scope="module")
def bpe(tmp_path_factory):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "_")
    texts = ["".join(np.random.default_rng(n).choice([*"ab c"], 30)) for n in range(200)]
    special = ["<unk>", "<0xC3>", "<0xA9>"]
    tokenizer.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=200, special_tokens=special)
    )
    tokenizer.save(str(path := tmp_path_factory.mktemp("bpe") / "tokenizer.json"))
    return tokenizer, path


@settings(max_examples=60)
@given(st.text("abc é?", max_size=40))
def test_a_pruned_tokenizer_gives_the_whole_ones_ids(bpe, text):
    whole, path = bpe
    assert tokenizer_for(path, [text]).encode(text).ids == whole.encode(text).ids
