"""A person head with its encoder: from clauses to their probabilities for each person."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from hoikit import pretrained
from hoikit.language.grammar import DETERMINERS
from hoikit.language.phrases import person_caption
from hoikit.models.duet.people import People
from hoikit.models.duet.person_head import FILE, Parameters, PersonHead, Texts, dot
from hoikit.models.encoders import Encoder
from hoikit.models.encoders.text_cache import embed_texts
from hoikit.models.folder import SHIPPED, read_arrays, write_arrays

TEXTS = "phrases.safetensors"
POSTURES = "sitting ", "standing ", "lying ", "kneeling ", "crouching ", "leaning "
LARGE = SHIPPED["duet"] / "people-large.safetensors"


def probe_key(text: str) -> str:
    """One probe serves "wearing a hat", "wearing hats" and "with a hat"."""
    text = re.sub("^with ", "wearing ", text)
    return " ".join(word.removesuffix("s") for word in text.split() if word not in DETERMINERS)


class PersonScorer:
    def __init__(
        self, encoder: Encoder, parameters: Parameters, known: Mapping[str, np.ndarray]
    ) -> None:
        self.encoder = encoder
        self.known = embed_texts(encoder, parameters.captions.tolist(), known)
        self.head = PersonHead(parameters, self.known)
        self.probe_rows = {probe_key(t): row for row, t in enumerate(parameters.trained.tolist())}

    @classmethod
    def open(
        cls, folder: Path | None, encoder: Encoder, source: str, known: Mapping[str, np.ndarray]
    ) -> "PersonScorer":
        """A folder that has no person head gets the shipped one, without its probes."""
        shipped = SHIPPED["duet"]
        if folder and (folder / FILE).exists():
            return cls(encoder, Parameters.read(folder / FILE), known)
        parameters = Parameters.read(LARGE if source == pretrained.SIGLIP_LARGE else shipped / FILE)
        if source == pretrained.SIGLIP:
            known = {**read_arrays(shipped / TEXTS), **known}
        elif source != pretrained.SIGLIP_LARGE:  # only the calibration can carry over
            blank = np.zeros(encoder.embed_dim + 1, np.float32)
            adapter = np.zeros((2, 0, encoder.embed_dim), np.float32)
            parameters = parameters._replace(
                mean=blank[:-1], presence=blank, adapter=adapter, whitening=blank[:0]
            )
        return cls(encoder, parameters.untrained(), known)

    def write(self, folder: Path, texts: Mapping[str, np.ndarray] | None = None) -> None:
        """With the text embeddings that it knows, those of its probes, and these."""
        parameters = self.head.parameters
        parameters.write(folder / FILE)
        captions = list(map(person_caption, parameters.trained.tolist()))
        write_arrays(
            folder / TEXTS, embed_texts(self.encoder, captions, {**self.known, **(texts or {})})
        )

    def embed(self, captions: Sequence[str]) -> np.ndarray:
        """(T, E)"""
        found = embed_texts(self.encoder, captions, self.known)
        return np.array([found[c] for c in captions], np.float32).reshape(-1, len(self.head.centre))

    def prepare(self, texts: Sequence[str]) -> Texts:
        captions = [person_caption(text) for text in texts]
        return self.head.texts(captions, self.embed(captions))

    def is_trained(self, text: str) -> bool:
        return probe_key(text) in self.probe_rows

    def spelled(self, text: str) -> str:
        """As its probe was trained, if it has one."""
        row = self.probe_rows.get(probe_key(text))
        return text if row is None else str(self.head.parameters.trained[row])

    def logits(
        self, texts: Sequence[str], one_image: bool = True
    ) -> Callable[[People], np.ndarray]:
        """-> (N, T) before any probe, for texts that follow "a person"."""
        head, spelled = self.head, list(map(self.spelled, texts))
        # Sitting on the grass is no likelier than sitting, however much grass there is.
        bounds = [text.partition(" ")[0] if text.startswith(POSTURES) else text for text in spelled]
        columns = {text: column for column, text in enumerate(dict.fromkeys([*spelled, *bounds]))}
        own, bound = ([columns[text] for text in each] for each in (spelled, bounds))
        prepared = self.prepare(list(columns))

        def score(people: People) -> np.ndarray:
            logits = head(people, prepared)
            if one_image:
                logits = logits + head.bystander_logits(people, prepared)
            return np.minimum(logits[:, own], logits[:, bound])

        return score

    def probes(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Weights (T, E) and biases (T,) of what each text's probe adds to its logit."""
        parameters = self.head.parameters
        table = np.vstack([parameters.probes, np.zeros_like(parameters.presence)])
        rows = table[[self.probe_rows.get(probe_key(text), -1) for text in texts]]
        return rows[:, :-1], rows[:, -1] - dot(parameters.mean, rows[:, :-1])
