"""Video through PyAV: files, cameras and iterators of frames."""

from hoikit.video.frames import Frame, is_camera, is_video
from hoikit.video.source import Video

__all__ = ["Frame", "Video", "is_camera", "is_video"]
