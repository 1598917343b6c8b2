"""Find who is doing what to what in photos and video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hoikit.apps.search import search as search
    from hoikit.apps.video.events import find_events as find_events
    from hoikit.data import read_scenes as read_scenes
    from hoikit.data import write_scenes as write_scenes
    from hoikit.errors import HoikitError as HoikitError
    from hoikit.evaluation import evaluate as evaluate
    from hoikit.inference import Detector as Detector
    from hoikit.inference import load as load
    from hoikit.inference.exporting import export as export
    from hoikit.interop import to_pandas as to_pandas
    from hoikit.scene import Instance as Instance
    from hoikit.scene import Interaction as Interaction
    from hoikit.scene import Scene as Scene
    from hoikit.training import train as train
    from hoikit.video import Video as Video
    from hoikit.vocabulary import Vocabulary as Vocabulary

# Names load on first use, so that `import hoikit` and `--help` cost next to nothing.
_MODULES = {
    "apps.search": "search", "apps.video.events": "find_events", "data": "read_scenes write_scenes",
    "errors": "HoikitError", "evaluation": "evaluate", "inference": "Detector load",
    "inference.exporting": "export", "interop": "to_pandas", "scene": "Instance Interaction Scene",
    "training": "train", "video": "Video", "vocabulary": "Vocabulary",
}  # fmt: skip
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hoikit' has no attribute {name!r}")
    return getattr(import_module(f"hoikit.{_HOMES[name]}"), name)
