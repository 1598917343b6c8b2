"""Video through PyAV: files, cameras and iterators of frames."""

from hoikit.video.source import Frame, Video, is_camera, is_video

__all__ = ["Frame", "Video", "is_camera", "is_video"]
