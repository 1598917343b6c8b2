"""Text embeddings on disk, since a text tower is large and slow to load."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from hoikit.cache import cache_folder, cache_path
from hoikit.files import atomic, digest
from hoikit.models.encoders import Encoder
from hoikit.progress import track


def embed_texts(
    encoder: Encoder, texts: Sequence[str], known: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The known embeddings, and these texts' in float16, as a model folder stores them."""
    names = {t: f"{digest(encoder.text_fingerprint, t)}.npy" for t in texts if t not in known}
    found = dict(known)
    for text, name in names.items():
        with suppress(OSError, ValueError, EOFError):
            found[text] = np.load(cache_path("sentences", name))
    if missing := [text for text in names if text not in found]:
        embeddings = track(encoder.encode_texts(missing), "Encoding phrases", len(missing))
        for text, embedding in zip(missing, embeddings, strict=True):
            found[text] = embedding.astype(np.float16)
            with atomic(cache_folder("sentences") / names[text]) as scratch:
                np.save(scratch, found[text])
    return found
