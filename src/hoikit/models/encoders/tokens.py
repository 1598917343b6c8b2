"""Tokenising a few texts without loading a whole vocabulary, which takes a second and 300 MB.

BPE only ever makes tokens that are substrings of its text. So a tokenizer that has just those, and
their merges in the same order, gives the same ids.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from tokenizers import Tokenizer

from hoikit.cache import cache_folder, cache_path, code_digest
from hoikit.files import atomic, digest, real, stamp


def tokenizer_for(path: Path, texts: Sequence[str]) -> Tokenizer:
    """From a tokenizer.json. It is right for these texts only."""
    name = f"tokens-{digest(bytes(real(path)), stamp(path), code_digest(__name__))}.sqlite"
    try:
        return _pruned(cache_path("graphs", name), texts)
    except sqlite3.DatabaseError:  # it is not there yet, or a power cut left it short
        _tabulate(path, table := cache_folder("graphs") / name)
        return _pruned(table, texts)


def _tabulate(path: Path, table: Path) -> None:
    whole, rows = msgspec.json.decode(path.read_bytes()), dict[str, Any]()
    model, splitter = whole["model"], (whole["pre_tokenizer"] or {}).get("type", "Split")
    marked = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if model["type"] == "BPE" and splitter == "Split" and not marked:  # others change the letters
        always = {model["unk_token"], *(token["content"] for token in whole["added_tokens"])}
        always |= {f"<0x{byte:02X}>" for byte in range(256)}
        rows = {token: (number, []) for token, number in model["vocab"].items()}
        for rank, merge in enumerate(model["merges"]):
            left, right = merge.split(" ") if isinstance(merge, str) else merge
            rows[left + right][1].append((rank, left, right))
        model["vocab"], model["merges"] = {t: rows[t][0] for t in always & rows.keys()}, []
    with atomic(table) as scratch, closing(sqlite3.connect(scratch)) as base, base:
        base.execute("CREATE TABLE tokens (token BLOB PRIMARY KEY, facts BLOB) WITHOUT ROWID")
        rows[""] = whole, max(map(len, rows), default=0)
        packed = ((token.encode(), msgspec.msgpack.encode(rows[token])) for token in sorted(rows))
        base.executemany("INSERT INTO tokens VALUES (?, ?)", packed)


def _pruned(table: Path, texts: Sequence[str]) -> Tokenizer:
    with closing(sqlite3.connect(f"{table.absolute().as_uri()}?immutable=1", uri=True)) as base:

        def look_up(token: str) -> Any:
            row = base.execute(
                "SELECT facts FROM tokens WHERE token = ?", [token.encode()]
            ).fetchone()
            return row and msgspec.msgpack.decode(row[0])

        whole, longest = look_up("")
        bare = Tokenizer.from_buffer(msgspec.json.encode(whole))
        if not longest:
            return bare
        pieces = {
            text[start : start + length]
            for text in (map(bare.normalizer.normalize_str, texts) if bare.normalizer else texts)
            for start in range(len(text))
            for length in range(1, longest + 1)
        }
        found = {piece: facts for piece in pieces if (facts := look_up(piece))}
    whole["model"]["vocab"] |= {token: number for token, (number, _) in found.items()}
    merges = sorted(merge for _, merges in found.values() for merge in merges)
    whole["model"]["merges"] = [merge[1:] for merge in merges]
    return Tokenizer.from_buffer(msgspec.json.encode(whole))
