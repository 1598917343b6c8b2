"""V-COCO (Gupta and Malik, 2015): all-point AP for agents, and for roles in two scenarios.

A prediction goes to the person that it overlaps most, whatever that person does, and is discarded
if that person is unlabelled. The object's class is never compared.
"""

import numpy as np

from hoikit import tables
from hoikit.boxes import iou
from hoikit.data.formats.vcoco import agent_verb, image_id
from hoikit.errors import HoikitError
from hoikit.evaluation.arrays import Pairs
from hoikit.evaluation.average_precision import all_point_ap
from hoikit.evaluation.inputs import Predictions, Truth
from hoikit.evaluation.matching import nearest
from hoikit.evaluation.protocols import Options, Protocol
from hoikit.evaluation.ranking import MIN_IOU, Labels, Mean, Outcome, Ranking, by_name, ranked
from hoikit.vocabulary import NO_OBJECT

ACTIONS = list(tables.vcoco_actions())
_ROLES = [(a, r, verb) for a, roles in tables.vcoco_actions().items() for r, verb in roles.items()]
ROLES = [f"{action}-{role}" for action, role, _ in _ROLES]
ACTION_OF_ROLE = np.array([ACTIONS.index(action) for action, _, _ in _ROLES])
ROLE_OF_VERB = {verb: number for number, (_, _, verb) in enumerate(_ROLES)}
AGENT_OF_VERB = {agent_verb(action): number for number, action in enumerate(ACTIONS)}
ACTION_OF_VERB = AGENT_OF_VERB | {verb: ACTIONS.index(action) for action, _, verb in _ROLES}


def _numbers(pairs: Pairs, table: dict[str, int]) -> np.ndarray:
    return pairs.map_classes(lambda item: table.get(item[0], -1))


class VCoco(Protocol):
    def __init__(self, truth: Truth, options: Options) -> None:
        super().__init__(truth, options)
        labels, scenes = self.labels, truth.scenes
        # These have a row for each row of `labels.boxes`, whose last stands for "no object".
        instances = [instance for scene in scenes for instance in scene.instances]
        counts = [len(scene.instances) for scene in scenes]
        self.images = np.repeat(np.arange(len(scenes)), counts)
        self.unlabelled = np.array([*(instance.unlabelled for instance in instances), False])
        self.people = np.flatnonzero([i.label == "person" for i in instances])
        self.does = np.zeros((len(labels.boxes), len(ACTIONS)), bool)
        self.role_box = np.full((len(labels.boxes), len(ROLES)), NO_OBJECT, np.int32)

        (person, obj), actions = labels.ends.T, _numbers(labels, ACTION_OF_VERB)
        self.does[person[actions >= 0], actions[actions >= 0]] = True
        roles = _numbers(labels, ROLE_OF_VERB)
        boxed = (roles >= 0) & (obj != NO_OBJECT)
        self.role_box[person[boxed], roles[boxed]] = obj[boxed]
        if not self.does.any():
            raise HoikitError(f"{truth.source}: labels none of V-COCO's actions")

    @staticmethod
    def essence(name: str) -> str:
        return name if (number := image_id(name)) is None else str(number)

    def _locate(self, found: Pairs) -> tuple[Pairs, np.ndarray, np.ndarray]:
        """The predictions that count, each one's person, and whether it overlaps them enough."""
        boxes = self.labels.boxes
        target, overlap = nearest(
            found.images,
            self.images[self.people],
            lambda rows, people: iou(found.boxes[found.ends[rows, 0]], boxes[self.people[people]]),
        )
        person = np.append(self.people, NO_OBJECT)[target]
        counted = ~self.unlabelled[person]
        return found.where(counted), person[counted], overlap[counted] >= MIN_IOU

    def _rank(
        self,
        names: list[str],
        found: Pairs,
        classes: np.ndarray,
        person: np.ndarray,
        close: np.ndarray,
    ) -> Ranking:
        does = self.does if names is ACTIONS else self.does[:, ACTION_OF_ROLE]
        doers, deeds = np.nonzero(does)
        target = np.searchsorted(doers * len(names) + deeds, person * len(names) + classes)
        objs = np.full_like(doers, NO_OBJECT) if names is ACTIONS else self.role_box[doers, deeds]
        labels = Labels(
            self.images[doers], deeds, self.labels.boxes[np.column_stack([doers, objs])]
        )
        return ranked(names, found, classes, target, close & does[person, classes], labels)

    def _agents(self, found: Pairs) -> Ranking:
        stated = _numbers(found, AGENT_OF_VERB)
        if np.isin(stated, ACTION_OF_ROLE).any():
            found = found.where(stated >= 0)
        else:  # a model that scores only triplets gives each person their best for each action
            keys = found.ends[:, 0].astype(np.int64) * len(ACTIONS) + _numbers(
                found, ACTION_OF_VERB
            )
            order = np.argsort(-found.scores, kind="stable")
            found = found.where(np.sort(order[np.unique(keys[order], return_index=True)[1]]))
        found, person, close = self._locate(found)
        return self._rank(ACTIONS, found, _numbers(found, ACTION_OF_VERB), person, close)

    def _roles(self, found: Pairs) -> list[Ranking]:
        found, person, close = self._locate(found.where(_numbers(found, ROLE_OF_VERB) >= 0))
        classes = _numbers(found, ROLE_OF_VERB)
        wanted, offered = self.role_box[person, classes], found.ends[:, 1]
        boxed = wanted != NO_OBJECT
        fits = iou(found.boxes[offered], self.labels.boxes[wanted]) >= MIN_IOU
        # Where the label has no role box, scenario 1 wants none and scenario 2 takes any.
        return [
            self._rank(ROLES, found, classes, person, close & np.where(boxed, fits, boxless))
            for boxless in (offered == NO_OBJECT, True)
        ]

    def score(self, predictions: Predictions) -> Outcome:
        found = predictions.known(self.truth, lambda item: item[0] in ACTION_OF_VERB)
        outcome = Outcome({}, {})
        if not self.unlabelled.any():
            outcome.notes.append(
                "the truth marks nobody as unlabelled; official figures need V-COCO's own files"
            )
        settings = "role_scenario_1", "role_scenario_2", "agent"
        for name, ranking in zip(settings, [*self._roles(found), self._agents(found)], strict=True):
            counted = ranking.positives > 0
            outcome.means[f"{name}.mean"] = Mean(ranking, all_point_ap, np.ones_like(counted))
            if name != "agent":
                others = np.array(ROLES) != "point-instr"
                outcome.means[f"{name}.mean_24"] = Mean(ranking, all_point_ap, others)
            outcome.details[f"{name}.per_class"] = by_name(ranking, all_point_ap, counted)
        outcome.details["dropped.outside_vocabulary"] = len(predictions.pairs) - len(found)
        return outcome
