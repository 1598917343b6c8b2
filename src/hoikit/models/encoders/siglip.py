"""SigLIP 2 (Tschannen et al., 2025) as an encoder: the NumPy on either side of its networks."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image
from safetensors import SafetensorError, safe_open

from hoikit import pretrained
from hoikit.cache import code_digest
from hoikit.errors import HoikitError
from hoikit.models import pixels
from hoikit.models.encoders import ImageEmbeddings
from hoikit.runtime.buckets import bucket, padded
from hoikit.runtime.graph import Backend, Graph, Runner
from hoikit.runtime.streams import in_streams

RANGES = {pretrained.SIGLIP: Path(__file__).with_name("siglip_ranges.safetensors")}
TOKENS = "text_model.embeddings.token_embedding.weight"
BATCH = 64  # texts to a tokenizer


def coverage(boxes: np.ndarray, cells: int) -> np.ndarray:
    """The share of each patch inside each box: (N, 4) in 0..1 -> (N, cells * cells)."""
    starts, stops, edges = boxes[:, :2, None] * cells, boxes[:, 2:, None] * cells, np.arange(cells)
    x, y = (np.minimum(stops, edges + 1) - np.maximum(starts, edges)).clip(min=0).swapaxes(0, 1)
    return (y[:, :, None] * x[:, None]).reshape(len(boxes), -1).astype(np.float32)


def _sample_pixels(side: int, cells: int) -> tuple[np.ndarray, ...]:
    regions = coverage(np.array([[0, 0, 1, 1], [0.2, 0, 0.8, 0.6]]), cells)
    return pixels.resize(pixels.portrait().pixels, (side, side)), regions


def _token_table(source: str) -> Any:
    """It is three quarters of the text tower's weights, so it stays on disk."""
    path = pretrained.fetch(source, *pretrained.WEIGHTS) / pretrained.WEIGHTS[1]
    try:
        return safe_open(path, "numpy").get_slice(TOKENS)
    except SafetensorError as error:
        raise HoikitError(f"{path}: is damaged, or has no text tower: {error}") from error


def _embedded(table: Any, ids: Sequence[int]) -> np.ndarray:
    """(1, T, D)"""
    rows = {number: table[number : number + 1] for number in {*ids}}
    return np.stack([rows[number] for number in ids], 1, dtype=np.float32)


def _sample_tokens(source: str, length: int) -> tuple[np.ndarray]:
    return (_embedded(_token_table(source), [*range(500, 508), *[0] * (length - 8)]),)


class Siglip:
    def __init__(self, source: str, backend: Backend, scale: float, int8: bool) -> None:
        # Its configuration leaves out what equals the architecture's defaults.
        config = pretrained.read_config(source)
        tower, self._backend = config.get("vision_config", {}), backend
        self._length = config.get("text_config", {}).get("max_position_embeddings", 64)
        identity = pretrained.identity(source)
        patch, self.embed_dim = tower.get("patch_size", 16), tower.get("hidden_size", 768)
        self._cells = max(round(tower.get("image_size", 224) // patch * scale), 1)
        self._source, self._side = source, self._cells * patch
        graph = Graph(
            "encoder", f"{__name__}_network:RegionEncoder", (source, self._side),
            (identity, self._side), ranges=RANGES.get(source) if int8 else None,
            sample=partial(_sample_pixels, self._side, self._cells),
        )  # fmt: skip
        self.text_fingerprint: Any = identity, code_digest(__name__)
        self.image_fingerprint = graph.fingerprint, code_digest(__name__)
        self._network = backend.load(graph)

    def encode_image(self, image: Image, regions: np.ndarray) -> ImageEmbeddings:
        masks = coverage(np.concatenate([[[0, 0, 1, 1]], regions]), self._cells)
        resized = pixels.resize(image, (self._side, self._side))
        pooled = self._network(resized, padded(masks, bucket(len(masks), 4), 1))[0][: len(masks)]
        unit = (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float16)
        return ImageEmbeddings(unit[0], unit[1:])

    def encode_texts(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        for result in in_streams(self._encode_tokens, self._tokenised(texts), self._backend):
            yield result()

    def _tokenised(self, texts: Sequence[str]) -> Iterator[list[int]]:
        from hoikit.models.encoders.tokens import tokenizer_for

        path = pretrained.fetch(self._source, "tokenizer.json") / "tokenizer.json"
        for start in range(0, len(texts), BATCH):
            tokenizer = tokenizer_for(path, batch := texts[start : start + BATCH])
            # The tower reads its last position, so it needs the padding that it was trained with.
            tokenizer.enable_padding(length=self._length, pad_id=tokenizer.token_to_id("<pad>"))
            tokenizer.enable_truncation(self._length)
            yield from (tokenizer.encode(text).ids for text in batch)

    @cached_property
    def _text_tower(self) -> tuple[Any, Runner]:
        source, identity = self._source, self.text_fingerprint[0]
        sample = partial(_sample_tokens, source, self._length)
        graph = Graph("text", f"{__name__}_network:TextEncoder", (source,), identity, sample=sample)
        return _token_table(source), self._backend.load_aside(graph)

    def _encode_tokens(self, ids: list[int]) -> np.ndarray:
        table, network = self._text_tower
        ((pooled,),) = network(_embedded(table, ids))
        return pooled / np.linalg.norm(pooled)
