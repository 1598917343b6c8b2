"""The scene: one image's boxes and interactions, for labels and predictions alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hoikit.records import Annotations, Box, Instance, Interaction, Triplet

if TYPE_CHECKING:
    from PIL.Image import Image

    from hoikit.media import ImageSource

__all__ = ["Box", "Instance", "Interaction", "Scene", "Triplet"]


class Scene(Annotations):
    """What happens in one image. Its methods load their libraries on first use."""

    def attach(self, pixels: ImageSource) -> Scene:
        """Remember pixels that have no file, for `draw`. They are never written with the scene."""
        self.__dict__["pixels"] = pixels
        return self

    def draw(self, image: ImageSource | None = None) -> Image:
        """The interactions drawn on a copy of this scene's image, or of the one given."""
        from hoikit.drawing import draw
        from hoikit.video import Video, is_video

        image = self.__dict__.get("pixels", self.image) if image is None else image
        if isinstance(image, str) and is_video(image):
            image = Video(image).frame_at(self.time or 0)
        return draw(self, image)

    def to_supervision(self) -> Any:
        """The boxes as `supervision.Detections`, which also carry the interactions."""
        from hoikit.interop import to_supervision

        return to_supervision(self)

    @staticmethod
    def from_supervision(
        detections: Any, names: Mapping[int, str] | Sequence[str] | None = None
    ) -> Scene:
        """`names` gives each class id's label, for detections that have no `class_name`."""
        from hoikit.interop import from_supervision

        return from_supervision(detections, names, Scene("", 0, 0, [], []))

    def to_pandas(self) -> Any:
        """A frame with a row for each interaction. `hoikit.to_pandas` takes many scenes."""
        from hoikit.interop import to_pandas

        return to_pandas(self)
