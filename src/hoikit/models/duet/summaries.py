"""An embedding in a byte a dimension, and a phrase's probability from many of those at once.

With the bank's softmax denominator stored beside each, what is left of the person head is linear.
"""

import numpy as np

from hoikit.language.parsing import Phrase
from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.duet.answers import Answers, probed
from hoikit.models.duet.person_head import LOGIT_SCALE, PersonHead, dot
from hoikit.models.duet.person_scorer import PersonScorer
from hoikit.models.retrieval import Estimate


def _dtype(embed_dim: int) -> np.dtype:
    scalars = [(name, "<f4") for name in ("scale", "bank", "present")]
    return np.dtype([("embedding", "i1", embed_dim), *scalars, ("framing", "u1")])


class Summaries:
    def __init__(self, head: PersonHead) -> None:
        self.dtype, self._bank = _dtype(len(head.centre)), head.adapted(head.activities)

    def pack(
        self, embeddings: np.ndarray, framings: np.ndarray, present: np.ndarray
    ) -> list[bytes]:
        """For embeddings (N, E), each with the probability that it is of a person."""
        rows, (weights, biases) = np.zeros(len(embeddings), self.dtype), self._bank
        rows["scale"] = np.abs(embeddings).max(1) / 127
        rows["embedding"] = (embeddings / rows["scale"][:, None]).round()
        logits = dot(rows["embedding"] * rows["scale"][:, None], weights) + biases
        rows["bank"], rows["present"] = np.logaddexp.reduce(logits, axis=1), present
        rows["framing"] = framings
        return [row.tobytes() for row in rows]

    def estimator(self, scorer: PersonScorer, phrase: Phrase) -> Estimate:
        """`Answers` for one embedding a person, without the pair head or the other people."""
        head, parameters = scorer.head, scorer.head.parameters
        spelled = [scorer.spelled(clause.text) for clause in phrase.clauses]
        texts, differences = scorer.prepare(spelled), Answers([phrase], [scorer], None).differences
        # A text comes first, and then the activities that are not its competitors.
        activities = [
            head.adapted(np.vstack([text, head.activities[~competitors]]))
            for text, competitors in zip(texts.embeddings, texts.competitors, strict=True)
        ]
        attributes = LOGIT_SCALE * (texts.embeddings - head.attributes.mean(0))
        probes = scorer.probes([*spelled, probed(phrase)[0] if phrase.is_compound else ""])

        def estimate(packed: bytes) -> np.ndarray:
            rows = np.frombuffer(packed, self.dtype)
            embeddings, framings = rows["embedding"].astype(np.float32), rows["framing"]

            def linear(weights: np.ndarray, biases: np.ndarray | float = 0) -> np.ndarray:
                products = np.einsum("ne,te->tn", embeddings, weights.astype(np.float32))
                return (products * rows["scale"]).T + biases

            (slope, shift), views = parameters.activity[framings].T, parameters.attribute[framings]
            gain, corrections = views[:, :3].sum(1, keepdims=True), linear(*probes)
            described = gain * linear(attributes) + views[:, 3:]
            chance = np.minimum(gain * linear(LOGIT_SCALE * differences), 0).sum(1)
            chance = np.exp(chance.astype(float))  # that the subject fits
            for column, clause in enumerate(phrase.clauses):
                shares = linear(*activities[column]) - rows["bank"][:, None]
                competing = (1 - np.exp(shares[:, 1:]).sum(1)).clip(min=1e-5)
                activity = slope * (shares[:, 0] - np.log(competing)) + shift
                share = texts.activity_share[column]
                logit = share * activity + (1 - share) * described[:, column]
                chance *= sigmoid((logit + corrections[:, column]) * (-1) ** clause.negated)
            return rows["present"] * sigmoid(log_odds(chance) + corrections[:, -1])

        return estimate
