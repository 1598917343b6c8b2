"""SigLIP 2 (Tschannen et al., 2025) as an encoder: the NumPy on either side of its networks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL.Image import Image

from hoikit import pretrained
from hoikit.cache import code_digest
from hoikit.models import pixels
from hoikit.models.encoders import ImageEmbeddings
from hoikit.runtime.graph import Backend, Graph

RANGES = {pretrained.SIGLIP: Path(__file__).with_name("siglip_ranges.safetensors")}


def coverage(boxes: np.ndarray, cells: int) -> np.ndarray:
    """The share of each patch inside each box: (N, 4) in 0..1 -> (N, cells * cells)."""
    starts, stops, edges = boxes[:, :2, None] * cells, boxes[:, 2:, None] * cells, np.arange(cells)
    x, y = (np.minimum(stops, edges + 1) - np.maximum(starts, edges)).clip(min=0).swapaxes(0, 1)
    return (y[:, :, None] * x[:, None]).reshape(len(boxes), -1).astype(np.float32)


class Siglip:
    def __init__(self, source: str, backend: Backend, scale: float, int8: bool) -> None:
        # Its configuration leaves out what equals the architecture's defaults.
        tower = pretrained.read_config(source).get("vision_config", {})
        identity = pretrained.identity(source)
        patch, self.embed_dim = tower.get("patch_size", 16), tower.get("hidden_size", 768)
        self._cells = max(round(tower.get("image_size", 224) // patch * scale), 1)
        self._source, self._side = source, self._cells * patch
        graph = Graph(
            "encoder", f"{__name__}_network:RegionEncoder", (source, self._side),
            (identity, self._side), ranges=RANGES.get(source) if int8 else None,
        )  # fmt: skip
        self.text_fingerprint = identity, code_digest(__name__)
        self.image_fingerprint = graph.fingerprint, code_digest(__name__)
        self._network = backend.load(graph)

    def encode_image(self, image: Image, regions: np.ndarray) -> ImageEmbeddings:
        masks = coverage(np.concatenate([[[0, 0, 1, 1]], regions]), self._cells)
        (pooled,) = self._network(pixels.resize(image, (self._side, self._side)), masks)
        unit = (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float16)
        return ImageEmbeddings(unit[0], unit[1:])

    def encode_texts(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        from hoikit.models.encoders.siglip_network import encode_texts

        return encode_texts(self._source, texts)
