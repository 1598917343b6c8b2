"""Running a model on photos."""

from hoikit.inference.detector import Detector, load

__all__ = ["Detector", "load"]
