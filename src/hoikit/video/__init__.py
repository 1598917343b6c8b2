"""Video through PyAV: files, cameras and iterators of frames."""

from hoikit.video.finding import find_videos, is_video
from hoikit.video.frames import Frame, is_camera
from hoikit.video.sampling import Sampling
from hoikit.video.source import Video

__all__ = ["Frame", "Sampling", "Video", "find_videos", "is_camera", "is_video"]
