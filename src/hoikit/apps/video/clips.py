"""Each event as a short MP4, with its person marked."""

import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import takewhile
from pathlib import Path

import numpy as np

from hoikit.apps.video.events import Event
from hoikit.scene import Box, Instance, Interaction, Scene
from hoikit.video.containers import opened
from hoikit.video.decoding import frames_from
from hoikit.video.encoding import recording

LONGEST, MARGIN = 20.0, 0.5  # seconds around the peak, and before and after the event


def clip_name(stem: str, event: Event) -> str:
    words = "-".join(re.findall(r"[^\W_]+", event.text.lower()))[:40]
    return f"{stem[:40]}_{event.start:08.2f}_person-{event.person_track}_{words}.mp4"


def save_clip(event: Event, places: Sequence[tuple[float, Box]], path: Path) -> None:
    """`places` has the person's box at each look."""
    peak, (times, xyxy) = event.peak or event.start, map(np.array, zip(*places, strict=True))
    start = max(event.start - MARGIN, min(peak - LONGEST / 2, event.end - LONGEST), 0)
    end, link = min(event.end + MARGIN, start + LONGEST), Interaction(0, event.text, None)
    with opened(event.video, event.video) as (_, stream):
        rate = stream.guessed_rate or Fraction(30)
    with recording(path, rate) as add:
        for seconds, show in takewhile(lambda f: f[0] <= end, frames_from(event.video, start)):
            x1, y1, x2, y2 = (float(np.interp(seconds, times, edge)) for edge in xyxy.T)
            links = [link] if event.start <= seconds <= event.end else []
            scene = Scene("", 0, 0, [Instance((x1, y1, x2, y2), "person")], links)
            add(scene.draw(show().pixels), seconds - start)
