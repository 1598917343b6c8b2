"""Find who is doing what to what in photos and video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hoikit.data import read_scenes, write_scenes
    from hoikit.errors import HoikitError
    from hoikit.evaluation import evaluate
    from hoikit.inference import Detector, load
    from hoikit.inference.events import find_events
    from hoikit.inference.exporting import export
    from hoikit.inference.search import search
    from hoikit.interop import to_pandas
    from hoikit.scene import Instance, Interaction, Scene
    from hoikit.training import train
    from hoikit.video import Video
    from hoikit.vocabulary import Vocabulary

__all__ = [
    "Detector",
    "HoikitError",
    "Instance",
    "Interaction",
    "Scene",
    "Video",
    "Vocabulary",
    "evaluate",
    "export",
    "find_events",
    "load",
    "read_scenes",
    "search",
    "to_pandas",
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
    "Video": "video",
    "export": "inference.exporting",
    "find_events": "inference.events",
    "search": "inference.search",
    "to_pandas": "interop",
    "load": "inference",
    "read_scenes": "data",
    "train": "training",
    "write_scenes": "data",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hoikit' has no attribute {name!r}")
    return getattr(import_module(f"hoikit.{_HOMES[name]}"), name)
