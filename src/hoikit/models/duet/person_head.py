"""The person head: a logit for any text about a person, from their image embeddings.

Image-text similarities rank well but have no common scale, so each is set against a bank of
phrases. Activities mostly exclude one another, and share a softmax. Attributes, such as what is
worn, occur together, and are set against their mean. A text's neighbours say which it is.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hoikit.language.grammar import DETERMINERS
from hoikit.models.activations import log_odds, sigmoid, softmax
from hoikit.models.duet.people import Framing, People
from hoikit.models.folder import read_arrays, write_arrays

FILE = "people.safetensors"
LOGIT_SCALE = 110.0  # about that of SigLIP
SYNONYM = 0.8  # the centred cosine above which a phrase of the bank is the text itself
NEIGHBOUR_SCALE = 20.0
TOLERANCE = 3.0  # log-odds by which people who do the same may differ


class Parameters(NamedTuple):
    captions: np.ndarray  # (B,) the bank
    groups: np.ndarray  # (B,) each one's group in `tables.phrases`
    activity: np.ndarray  # (framings, 2) slope and shift
    attribute: np.ndarray  # (framings, 4) a slope for each view, and a shift
    adapter: np.ndarray  # (2, R, E) the factors of a residual map of the image embedding
    presence: np.ndarray  # (E + 1,) a linear probe, with its bias, for whether anybody shows
    fusion: np.ndarray  # (2, 3) with the pair head: for any class, and for those it has seen
    mean: np.ndarray  # (E,) of people's embeddings
    whitening: np.ndarray  # the upper triangle of a symmetric (E, E) map of those; may be empty
    trained: np.ndarray  # (K,) the texts that have a linear probe
    probes: np.ndarray  # (K, E + 1) with their biases

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_arrays(path))

    def write(self, path: Path) -> None:
        write_arrays(path, self._asdict())

    def untrained(self) -> Self:
        return self._replace(trained=np.array([], str), probes=self.presence[None][:0])


class Texts(NamedTuple):
    embeddings: np.ndarray  # (T, E)
    competitors: np.ndarray  # (T, A) which activities of the bank share its softmax
    activity_share: np.ndarray  # (T,) 1 for an activity, 0 for an attribute


def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Not a matrix product, which would wake BLAS's threads to spin beside the networks'."""
    return np.einsum("...e,te->...t", left, right)


def _content_words(caption: str) -> set[str]:
    return {*caption.rstrip(".").split()} - DETERMINERS - {"something"}


class PersonHead:
    def __init__(self, parameters: Parameters, embeddings: Mapping[str, np.ndarray]) -> None:
        kinds = parameters.groups == "attributes"
        activities, attributes = (parameters.captions[kind].tolist() for kind in (~kinds, kinds))
        self.activities, self.attributes = (
            np.array([embeddings[caption] for caption in captions], np.float32)
            for captions in (activities, attributes)
        )
        self.parameters, self._words = parameters, list(map(_content_words, activities))
        self.centre = np.vstack([self.activities, self.attributes]).mean(0)

    def cosines(self, texts: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(T, O), centred, since all captions are much alike."""
        left, right = (each - self.centre for each in (texts, others))
        return dot(*(each / np.linalg.norm(each, axis=1, keepdims=True) for each in (left, right)))

    def texts(self, captions: Sequence[str], embeddings: np.ndarray) -> Texts:
        """An activity is no competitor of a text that means it: "eating" of "eating soup"."""
        near, count = (
            self.cosines(embeddings, np.vstack([self.activities, self.attributes])),
            len(self.activities),
        )
        share = softmax(NEIGHBOUR_SCALE * near)[:, :count].sum(1)
        implied = [[each <= own for each in self._words] for own in map(_content_words, captions)]
        return Texts(
            embeddings,
            (near[:, :count] < SYNONYM) & ~np.reshape(implied, (-1, count)).astype(bool),
            share,
        )

    def activity_logits(self, people: People, texts: Texts) -> np.ndarray:
        """(N, T) each text's log-odds in a softmax with the bank's activities, uncalibrated."""
        return self._against_bank(people.blended(), texts)

    def bystander_logits(self, people: People, texts: Texts) -> np.ndarray:
        """(N, T) 0 or less, for the people of one image.

        The image lends its activity to everyone in it. Whoever shows it far less than another
        person does, in their own crop or region, is looking on.
        """
        cropped = people.framings == Framing.CROPPED
        own = self._against_bank(people.views[np.arange(len(cropped)), 1 + cropped], texts)
        gaps = own - own[cropped if cropped.any() else ~cropped].max(0)
        return (
            texts.activity_share
            * np.minimum(gaps + TOLERANCE, 0)
            * (people.framings != Framing.ALONE)[:, None]
        )

    def _against_bank(self, embeddings: np.ndarray, texts: Texts) -> np.ndarray:
        down, up = self.parameters.adapter
        scaled = LOGIT_SCALE * embeddings + dot(dot(embeddings - self.parameters.mean, down), up.T)
        bank = dot(scaled, self.activities).astype(np.float64)
        top = bank.max(1, keepdims=True)
        competing = dot(np.exp(bank - top), texts.competitors.astype(np.float64)) + 1e-30
        return dot(scaled, texts.embeddings) - top - np.log(competing)

    def adapted(self, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The adapter folded into texts (T, E): weights (T, E) and biases (T,) for many images."""
        down, up = self.parameters.adapter
        residual = dot(dot(texts, up), down.T)
        return LOGIT_SCALE * texts + residual, -dot(self.parameters.mean, residual)

    def attribute_logits(self, people: People, texts: Texts) -> np.ndarray:
        """(N, T, 3) by each view, uncalibrated."""
        return LOGIT_SCALE * dot(people.views, texts.embeddings - self.attributes.mean(0)).mT

    def __call__(self, people: People, texts: Texts) -> np.ndarray:
        """Calibrated logits (N, T), before any probe."""
        slope, shift = self.parameters.activity[people.framings].T[:, :, None]
        activity = slope * self.activity_logits(people, texts) + shift
        weights = self.parameters.attribute[people.framings][:, None]
        attribute = (weights[..., :3] * self.attribute_logits(people, texts)).sum(2)
        share = texts.activity_share
        return share * activity + (1 - share) * (attribute + weights[..., 3])

    def support(self, people: People, differences: np.ndarray) -> np.ndarray:
        """(N, T) 1, or less where a detail speaks against a person: "red" in "a red umbrella".

        `differences` (T, E) is the text with the detail minus the text without it.
        """
        weights = self.parameters.attribute[people.framings][:, :3]
        contrast = LOGIT_SCALE * dot(np.einsum("nv,nve->ne", weights, people.views), differences)
        return np.minimum(sigmoid(contrast + 2) / sigmoid(np.array(2)), 1)

    def presence_logits(self, images: np.ndarray) -> np.ndarray:
        """(...,) that a person shows in images (..., E)."""
        presence = self.parameters.presence
        return dot(images.astype(np.float32), presence[None, :-1])[..., 0] + presence[-1]

    def verified(self, people: People, scores: np.ndarray) -> np.ndarray:
        """The boxes' scores (N,), lowered where the encoder sees nobody in image or crop."""
        image, _, crop = self.presence_logits(people.views).T
        evidence = np.maximum(image, np.where(people.framings == Framing.CROPPED, crop, -np.inf))
        return np.where(evidence < 0, sigmoid(log_odds(scores) + evidence), scores)
