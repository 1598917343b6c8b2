"""A scene's interactions grouped by pair, and the words on each pair's label."""

from typing import NamedTuple

from hoikit.records import Annotations

MAX_VERBS = 4


class Pair(NamedTuple):
    """`person` and `object` index the scene's instances; `verbs` maps to scores, best first."""

    person: int
    object: int | None
    verbs: dict[str, float | None]

    def rows(self) -> list[tuple[str, str]]:
        """The label's lines, each a verb and its score."""
        rows = [
            (verb, "" if score is None else f"{score:.2f}") for verb, score in self.verbs.items()
        ]
        if len(rows) > MAX_VERBS:
            rows[MAX_VERBS - 1 :] = [(f"+{len(rows) - MAX_VERBS + 1} more", "")]
        return rows


def ranked_pairs(scene: Annotations) -> list[Pair]:
    """Pairs in order of their best verb. An interaction without a score counts as certain."""
    verbs: dict[tuple[int, int | None], dict[str, float | None]] = {}
    for link in sorted(scene.interactions, key=lambda x: -1 if x.score is None else -x.score):
        rows = verbs.setdefault((link.person, link.object), {})
        rows.setdefault(link.phrase or link.verb, link.score)
    return [Pair(person, obj, scores) for (person, obj), scores in verbs.items()]
