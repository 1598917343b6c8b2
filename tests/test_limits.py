"""Past each stated limit, a command refuses in one line, within a cap on memory and CPU time."""

import gzip
import resource
import struct
import zlib

import pytest

from hoikit.data.streams import MAX_DOCUMENT_BYTES, MAX_LINE_BYTES

MEMORY, SECONDS = 2 << 30, 20
SCENE = b'{"image": "a.jpg", "width": 9, "height": 9, "instances": [], "interactions": []}\n'


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def packed(start, filler, size):
    """A small gzip file of many members, which unpacks to more than `size`."""
    return (
        gzip.compress(start) + gzip.compress(filler * (1 << 22)) * (size // len(filler) >> 22) * 2
    )


def png(side):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(99)))


def laughs():
    rows = [
        f"a{n + 1}: &a{n + 1} {{{', '.join(f'k{k}: *a{n}' for k in range(40))}}}" for n in range(7)
    ]
    return "\n".join(["model: duet", "a0: &a0 1", *rows]).encode()


STATS, SCORE = "data stats FILE", "evaluate --truth one.jsonl --predictions one.jsonl"
TRAIN = "train FILE --data one.jsonl --boxes-only one.jsonl --output run"
CASES = {
    "line.jsonl.gz": (lambda: packed(b"{", b" ", MAX_LINE_BYTES), STATS, "64 MiB"),
    "cell.csv": (
        lambda: b"verb,object\n" + b"x" * (1 << 24),
        f"{SCORE} --vocabulary FILE",
        "limit",
    ),
    "document.json.gz": (lambda: packed(b"[", b"0,", MAX_DOCUMENT_BYTES), STATS, "1024 MiB"),
    "deep.json": (lambda: b"[" * 1_000_000, STATS, "not valid JSON"),
    "deep.jsonl": (lambda: SCENE[:-2] + b', "x": ' + b"[" * 1_000_000, STATS, "line 1"),
    "huge.pkl": (lambda: b"\x80\x04\x8e" + struct.pack("<Q", 1 << 40), STATS, "huge.pkl"),
    "wide.png": (lambda: png(16_000), "detect FILE --model MODEL", "250 megapixels"),
    "phrase": (lambda: b"", f"detect FILE --model MODEL --phrase {'x' * 100_000}", "200"),
    "top": (lambda: b"", "search hold_cup . --model MODEL --top 10001", "10000"),
    "bootstrap": (lambda: b"", f"{SCORE} --bootstrap 100001", "100"),
    "deep.yaml": (lambda: b"model: duet\na: " + b"{a: " * 99 + b"}" * 99, TRAIN, "8 deep"),
    "circle.yaml": (lambda: b"extends: circle.yaml", TRAIN, "circle"),
    "laughs.yaml": (laughs, TRAIN, "1,000 settings"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_refusal_is_quick_and_small(name, cli, trained, labels, tmp_path):
    content, command, cause = CASES[name]
    (tmp_path / name).write_bytes(content())
    meanings = {"FILE": name, "one.jsonl": labels, "MODEL": trained("duet")}
    result = cli(
        *(meanings.get(word, word) for word in command.split()), cwd=tmp_path, preexec_fn=cap
    )
    assert result.returncode in (1, 2), result.stderr
    (line,) = result.stderr.splitlines()
    assert cause in line and len(line) < 500
