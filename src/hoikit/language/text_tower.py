"""SigLIP's text tower. It is large, so each sentence's embedding is cached on disk."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hoikit import pretrained
from hoikit.cache import cache_folder, stored_folder
from hoikit.files import atomic, digest
from hoikit.progress import track

BATCH = 32


def embed_sentences(source: str, sentences: Sequence[str]) -> dict[str, np.ndarray]:
    """Unit vectors, rounded to float16 as a model folder stores them."""
    if not sentences:
        return {}
    identity = pretrained.identity(source)
    names = {text: f"{digest(identity, text)}.npy" for text in sentences}
    paths = {text: stored_folder("sentences") / name for text, name in names.items()}
    if missing := [text for text, path in paths.items() if not _is_whole(path)]:
        folder = cache_folder("sentences")
        paths |= {text: folder / names[text] for text in missing}
        vectors = track(_encode(source, missing), "Encoding phrases", len(missing))
        for text, vector in zip(missing, vectors, strict=True):
            with atomic(paths[text]) as scratch:
                np.save(scratch, vector.astype(np.float16))
    return {text: np.load(path) for text, path in paths.items()}


def _is_whole(path: Path) -> bool:
    try:
        np.load(path)
    except (OSError, ValueError, EOFError):
        return False
    return True


@lru_cache(maxsize=1)  # a server meets one new phrase after another
def _open(source: str, identity: str) -> tuple[Any, Any]:
    from tokenizers import Tokenizer
    from transformers import SiglipTextModel

    tower = pretrained.load_pretrained(SiglipTextModel, source)
    tokenizer = Tokenizer.from_file(
        str(pretrained.fetch(source, "tokenizer.json") / "tokenizer.json")
    )
    # The tower reads its last position, so it needs the full padding that it was trained with.
    length = tower.config.max_position_embeddings
    tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id("<pad>"))
    tokenizer.enable_truncation(length)
    return tower, tokenizer


def _encode(source: str, sentences: list[str]) -> Iterator[np.ndarray]:
    import torch

    tower, tokenizer = _open(source, pretrained.identity(source))
    for start in range(0, len(sentences), BATCH):
        tokens = [text.ids for text in tokenizer.encode_batch(sentences[start : start + BATCH])]
        with torch.inference_mode():
            vectors = tower(input_ids=torch.tensor(tokens)).pooler_output
            unit = torch.nn.functional.normalize(vectors, dim=1).numpy()
        yield from unit
