"""A library's marks as scenes, and its results as a table."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from hoikit.apps.library.library import Found, Library
from hoikit.apps.library.marks import Mark
from hoikit.apps.search.store import Entry
from hoikit.data.formats.flat import table
from hoikit.errors import HoikitError
from hoikit.files import real
from hoikit.scene import Instance, Interaction, Scene
from hoikit.vocabulary import normalise

COLUMNS = "rank", "file", "time", "phrase", "score", "x1", "y1", "x2", "y2", "mark"
WORDS = {True: "right", False: "wrong", None: ""}


def results_table(text: str, found: Found) -> bytes:
    """Only the results that have had a close look, since the others have no person yet."""
    rows = [
        (result.entry.name, result.entry.time, text, best.score, *best.person.box, WORDS[mark])
        for result, mark in zip(found.results, found.marks, strict=True)
        for best in (result.scene.resolved() if result.scene else ())
    ]
    return b"".join(table(COLUMNS, ((rank, *row) for rank, row in enumerate(rows, 1))))


def marked_scenes(library: Library) -> bytes:
    """Labels that `train` takes. Paths are absolute, since a download may land anywhere."""
    marks, scenes = library.marks.document.marks, dict[Entry, Scene]()
    for mark, entry in zip(marks, library.locate(marks), strict=True):
        if entry is None:
            continue
        image, when = str(real(library.index.folder) / entry.name), (entry.frame, entry.time)
        scene = scenes.setdefault(entry, Scene(image, entry.width, entry.height, [], [], *when))
        if (person := Instance(mark.box, "person")) not in scene.instances:
            scene.instances.append(person)
        for verb in _verbs(library, mark):
            scene.interactions.append(Interaction(scene.instances.index(person), verb, None))
    if not scenes:
        raise HoikitError("there is no mark to save")
    return msgspec.json.Encoder().encode_lines(scenes.values())


def _verbs(library: Library, mark: Mark) -> Iterator[str]:
    """A wrong result is labelled with the opposite phrase, where words can say that."""
    if mark.right:
        yield normalise(mark.phrase)
        return
    with suppress(HoikitError):
        if not (phrase := library.detector.parse(mark.phrase)).is_compound:
            (clause,) = phrase.clauses
            words = clause.text.removeprefix("who is ").removeprefix("with ")
            opposite = words if clause.negated else f"not {words}"
            meant = [(clause.text, not clause.negated)]
            if [each[:2] for each in library.detector.parse(opposite).clauses] == meant:
                yield opposite
