"""One module a protocol. Each is made from the truth, and then scores any number of predictions."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from hoikit.evaluation.arrays import flatten
from hoikit.evaluation.inputs import Predictions, Truth
from hoikit.evaluation.ranking import Outcome
from hoikit.files import PathLike
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary


class Options(NamedTuple):
    vocabulary: PathLike | Vocabulary | None = None
    least: int = 3
    by: str = "verb"
    image_labels: PathLike | None = None
    split: str | None = None
    variant: str = "official"
    photos: bool = False


class Protocol(ABC):
    options: ClassVar[tuple[str, ...]] = ()  # those that it reads

    def __init__(self, truth: Truth, options: Options) -> None:
        self.truth, self.labels = truth, flatten(enumerate(truth.scenes))

    @staticmethod
    def essence(name: str) -> str:
        """The part of a base name that identifies an image."""
        return name

    @staticmethod
    def restate(scene: Scene) -> Scene:
        """A scene of predictions, as this protocol reads it."""
        return scene

    @abstractmethod
    def score(self, predictions: Predictions) -> Outcome: ...
