"""Image-text encoders behind one protocol. All embeddings have unit length."""

from collections.abc import Iterator, Sequence
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

import numpy as np
from PIL.Image import Image

from hoikit import pretrained
from hoikit.errors import HoikitError
from hoikit.runtime.graph import Backend

# By config.json's `model_type`. Each is made as family(source, backend, scale, int8).
FAMILIES = {"siglip": "hoikit.models.encoders.siglip:Siglip"}


class ImageEmbeddings(NamedTuple):
    image: np.ndarray  # (E,)
    regions: np.ndarray  # (R, E)


class Encoder(Protocol):
    embed_dim: int
    image_fingerprint: object  # changes with anything that its image embeddings depend on
    text_fingerprint: object

    def encode_image(self, image: Image, regions: np.ndarray) -> ImageEmbeddings:
        """A photo, and boxes (R, 4) in it as fractions."""

    def encode_texts(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """An embedding (E,) for each."""


def open_encoder(source: str, backend: Backend, scale: float = 1, int8: bool = False) -> Encoder:
    """`scale` is the share of its usual image side that it is to see."""
    if (family := pretrained.read_config(source).get("model_type")) not in FAMILIES:
        raise HoikitError(f"{source}: is a {family} model, not one of {', '.join(FAMILIES)}")
    return resolve_name(FAMILIES[family])(source, backend, scale, int8)
