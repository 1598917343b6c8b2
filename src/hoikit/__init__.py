"""Find who is doing what to what in photos."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hoikit.data import read_scenes, write_scenes
    from hoikit.errors import HoikitError
    from hoikit.evaluation import evaluate
    from hoikit.inference import Detector, load
    from hoikit.scene import Instance, Interaction, Scene
    from hoikit.training import train
    from hoikit.vocabulary import Vocabulary

__all__ = [
    "Detector",
    "HoikitError",
    "Instance",
    "Interaction",
    "Scene",
    "Vocabulary",
    "evaluate",
    "load",
    "read_scenes",
    "train",
    "write_scenes",
]

# Names load on first use, so that `import hoikit` and `--help` cost next to nothing.
_HOMES = {
    "Detector": "inference",
    "HoikitError": "errors",
    "Instance": "scene",
    "Interaction": "scene",
    "Scene": "scene",
    "Vocabulary": "vocabulary",
    "evaluate": "evaluation",
    "load": "inference",
    "read_scenes": "data",
    "train": "training",
    "write_scenes": "data",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hoikit' has no attribute {name!r}")
    return getattr(import_module(f"hoikit.{_HOMES[name]}"), name)
