"""What a model saw in a folder's photos and videos, kept so that no pass is made twice.

Each photo, and each moment of a video, is an entry. A quick first pass summarises all of them.
Features, which are what a close look gives, are extracted for an entry once it is asked for.

Long work is a generator that yields after each piece, so that a server can put it aside.
"""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hoikit.apps.search.store import PHOTO, Entry, Store, Summarised
from hoikit.cache import code_digest
from hoikit.data.validity import is_utf8
from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, digest, real, stamp
from hoikit.inference.detector import Detector, tell
from hoikit.inference.panoramas import views
from hoikit.inference.watching import changes
from hoikit.language.parsing import Phrase
from hoikit.media import IMAGE_SUFFIXES, Photo, find_files, read_photo
from hoikit.models.folder import pack_arrays, unpack_arrays
from hoikit.models.prediction import Arrays
from hoikit.outputs import is_our_picture
from hoikit.runtime.streams import in_streams
from hoikit.video import Frame, Sampling, Video
from hoikit.video.finding import has_video_suffix
from hoikit.vocabulary import Vocabulary

log = logging.getLogger(__name__)

RATE = 1.0  # moments a second, where the picture changes
FIRST_SIDE = 256  # the first pass needs no more pixels than this
COMMIT = 16  # entries to a transaction
STRETCH = 8  # seconds of a video that are decoded after one seek

OnError = Callable[[HoikitError], object]
Steps = Generator[None, None, None]


class Kind(NamedTuple):
    """Which features a phrase needs."""

    key: str
    vocabulary: Vocabulary


class Index:
    """It lies in the cache. If `confined`, it gives out nothing that a link leads out to."""

    def __init__(
        self,
        folder: PathLike,
        detector: Detector,
        on_error: OnError | None = None,
        confined: bool = False,
    ) -> None:
        self.folder, self.detector, self.retriever = Path(folder), detector, detector.retriever()
        self.report = (lambda error: log.warning("%s", error)) if on_error is None else on_error
        # Such a detector finds only the objects that it is asked for.
        self.zero_shot = bool(detector.model.predictor.detector) and not detector.labels
        self._home = real(folder) if confined else None
        key = digest(os.fsencode(real(folder)), self.retriever.fingerprint, code_digest(__name__))
        self.store = Store(f"{key}.sqlite")
        self.with_video, self.videos_left_out = find_spec("av") is not None, 0
        self.files: dict[str, str] = {}  # each one's stamp at the last scan
        self.waiting: dict[str, None] = {}  # those that the first pass has not finished
        self._failed: dict[str, str] = {}
        self._broken: set[int] = set()  # entries that could be summarised, but not extracted
        self.pause: Callable[[], object] = lambda: None  # called before each pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def scan(self) -> None:
        """Follow added, changed and deleted files."""
        stamps, cut = {}, len(str(self.folder / "_")) - 1  # relative_to costs more than the stat
        for path in find_media(self.folder):
            try:
                stamps[str(path)[cut:]] = stamp(path)
            except OSError as error:
                self._fail(str(path)[cut:], HoikitError(f"{path}: {first_line(error)}"))
        self.files, self.waiting = stamps, {}
        if not stamps:  # an unmounted drive must not empty its index
            raise HoikitError(f"{self.folder}: holds no images or videos")
        done = self.store.stamps(done=True)
        for known in (done, self.store.stamps(done=False)):
            self.store.forget([name for name, was in known.items() if stamps.get(name) != was])
        videos = {name for name in stamps if has_video_suffix(name)}
        self.videos_left_out = 0 if self.with_video else len(videos)
        new = (n for n, now in stamps.items() if now not in (done.get(n), self._failed.get(n)))
        new = (name for name in new if self.with_video or name not in videos)
        self.waiting = dict.fromkeys(sorted(new, key=videos.__contains__))  # photos come first

    @property
    def video_advice(self) -> str:
        count = f"{self.videos_left_out} video{'s' * (self.videos_left_out != 1)}"
        return f"left out {count}, since hoikit's 'video' extra is not installed"

    def _fail(self, name: str, error: HoikitError) -> None:
        """Once for each state of a file."""
        if self._failed.get(name) != (now := self.files.get(name, "")):
            self._failed[name] = now
            self.report(error)

    def _admit(self, name: str) -> Path:
        if not is_utf8(str(path := self.folder / name)):
            raise HoikitError(f"{path}: a scene file can hold only UTF-8 names")
        if self._home and self._home not in real(path).parents:
            raise HoikitError(
                f"{path}: is a link that leads out of the folder, so it is not served"
            )
        return path

    def path(self, entry: Entry) -> Path | None:
        """None if its file has moved or changed since."""
        with suppress(OSError, HoikitError):
            path = self._admit(entry.name)
            return path if stamp(path) == entry.stamp else None
        return None

    def summarising(self) -> Steps:
        """The first pass over the waiting files. It yields after each photo or moment."""
        photos = [name for name in self.waiting if not has_video_suffix(name)]
        results, ready = in_streams(self._photo, photos, self.detector.model.backend), []
        try:
            for name, result in zip(photos, results, strict=True):
                try:
                    ready.append((name, self.files[name], result(), True))
                except HoikitError as error:
                    self._fail(name, error)
                if len(ready) == COMMIT:
                    self.store.put(ready)
                    ready = []
                del self.waiting[name]
                yield
        finally:
            self.store.put(ready)
        for name in list(self.waiting):
            try:
                yield from self._video(name)
            except HoikitError as error:
                self._fail(name, error)
            del self.waiting[name]
            yield

    def _summarised(self, photo: Photo, time: float, frame: int | None) -> Summarised:
        self.pause()
        found = [self.retriever.summarise(view) for _, view in views(photo)]
        return Summarised(time, frame, photo.width, photo.height, [*filter(None, found)])

    def _photo(self, name: str) -> list[Summarised]:
        if is_our_picture(path := self._admit(name)):
            return []
        return [self._summarised(read_photo(path, FIRST_SIDE), PHOTO, None)]

    def _video(self, name: str) -> Steps:
        """What it has stored of a video is not embedded again."""
        path, now = self._admit(name), self.files[name]
        stored, ready = {entry.frame for entry in self.store.entries_of(name)}, []

        def summarise(frame: Frame) -> Summarised:
            assert frame.photo
            return self._summarised(frame.photo, round(frame.time, 4), frame.number)

        if not is_our_picture(path):
            with closing(Video(path).frames(FIRST_SIDE, Sampling(rate=RATE))) as frames:
                new = (f for f, changed in changes(frames) if changed and f.number not in stored)
                try:
                    for result in in_streams(summarise, new, self.detector.model.backend):
                        ready.append(result())
                        if len(ready) == COMMIT:
                            self.store.put([(name, now, ready, False)])
                            ready = []
                        yield
                finally:
                    self.store.put([(name, now, ready, False)])
        self.store.put([(name, now, [], True)])

    def kind(self, phrase: Phrase | None) -> Kind:
        """Without a phrase, the kind that most share."""
        vocabulary, other = self.retriever.vocabulary(phrase, self.zero_shot), self.detector.other
        made_by = self.retriever.features_fingerprint, other and other.fingerprint
        return Kind(digest(made_by, vocabulary.classes)[:12], vocabulary)

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """All of them, photos first; and the moments as `Store.moments` gives them."""
        moments = self.store.moments() if self.with_video else np.zeros((0, 3))
        return np.append(self.store.photos(), moments[:, 0].astype(int)), moments

    def unextracted(self, kind: Kind) -> list[int]:
        entries, _ = self.entries()
        return entries[~np.isin(entries, self.store.extracted(kind.key))].tolist()

    def stored(self, number: int, kind: Kind) -> list[Arrays] | None:
        """An entry's features: those of the whole photo, and of a panorama's tiles."""
        if (packed := self.store.features(number, kind.key)) is None:
            return None
        parts: dict[int, dict[str, np.ndarray]] = {}
        for name, array in unpack_arrays(packed).items():
            view, _, field = name.partition("/")
            parts.setdefault(int(view), {})[field] = array
        return [parts[view] for view in sorted(parts)]

    def features(
        self, numbers: Iterable[int], kind: Kind
    ) -> Generator[tuple[int, list[Arrays]], None, None]:
        """Each entry with its features, extracted if need be. A lost or broken file has none."""

        def stretch(pair: tuple[int, Entry | None]) -> object:
            number, entry = pair
            return (
                number if not entry or entry.time is None else (entry.name, entry.time // STRETCH)
            )

        paired = ((number, self.store.entry(number)) for number in numbers)
        groups = (list(group) for _, group in groupby(paired, stretch))
        for result in in_streams(partial(self._extract, kind), groups, self.detector.model.backend):
            found, failure = result()
            if failure:
                self._fail(*failure)
            yield from found.items()

    def _extract(
        self, kind: Kind, group: Sequence[tuple[int, Entry | None]]
    ) -> tuple[dict[int, list[Arrays]], tuple[str, HoikitError] | None]:
        found = {number: self.stored(number, kind) or [] for number, _ in group}
        missing = [entry for number, entry in group if entry and not found[number]]
        if not missing or missing[0].id in self._broken or not (path := self.path(missing[0])):
            return found, None
        retriever, vocabulary = self.retriever, kind.vocabulary
        try:
            for entry, photo in _photos(path, missing, self.detector.short_side):
                self.pause()
                parts = found[entry.id] = [
                    retriever.extract(view, self.detector.other_boxes(view, vocabulary), vocabulary)
                    for _, view in views(photo)
                ]
                tell(str(path), photo, ())
                flat = {
                    f"{n}/{k}": array for n, part in enumerate(parts) for k, array in part.items()
                }
                summaries = [row for part in parts for row in retriever.summaries(part, vocabulary)]
                self.store.put_features(entry.id, kind.key, pack_arrays(flat), summaries)
        except HoikitError as error:
            self._broken.add(missing[0].id)
            return found, (missing[0].name, error)
        return found, None


def find_media(folder: PathLike) -> Iterator[Path]:
    """By suffix alone, or every raw photo and sidecar would be opened at every search."""
    return find_files(folder, lambda p: p.suffix.lower() in IMAGE_SUFFIXES or has_video_suffix(p))


def _photos(path: Path, entries: list[Entry], short_side: int) -> Iterator[tuple[Entry, Photo]]:
    """Of one photo, or of moments that lie close together."""
    if entries[0].time is None:
        yield entries[0], read_photo(path, short_side)
        return
    from hoikit.video.decoding import ROUNDING, frames_from

    waiting = sorted(entries, key=lambda entry: -(entry.time or 0))
    for time, show in frames_from(str(path), waiting[-1].time or 0):
        if time > (waiting[-1].time or 0) - ROUNDING:
            yield waiting.pop(), show()
        if not waiting:
            return
