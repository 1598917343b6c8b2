"""The endpoints of a folder's page. A client names a picture by its id, never by a path."""

import io
import tempfile
import threading
import time
import zipfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, FiniteFloat

from hoikit.apps.library import exports
from hoikit.apps.library.library import Library, public_id
from hoikit.apps.library.previews import as_jpeg, write_clip
from hoikit.apps.search.ranking import Result
from hoikit.apps.search.store import Entry
from hoikit.files import atomic, real
from hoikit.video import Video

MAX_TOP = 1000
SIDES = {"small": 560, "large": 1920}
PLAYABLE = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mp4", ".webm": "webm", ".ogv": "ogg"}
KEPT = {"Cache-Control": "private, max-age=86400"}  # an id changes with its file

Top = Annotated[int, Query(ge=1, le=MAX_TOP)]


class Verdict(BaseModel):
    id: str
    phrase: str
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    right: bool | None


def _described(result: Result, mark: bool | None) -> dict[str, Any]:
    entry, best = result.entry, result.scene and next(result.scene.resolved())
    return {
        "id": public_id(entry), "name": entry.name, "time": entry.time, "width": entry.width,
        "height": entry.height, "score": result.score, "mark": mark,
        "person": best and best.person.box, "object": best and best.object and best.object.box,
    }  # fmt: skip


def _download(content: bytes, kind: str) -> Response:
    return Response(content, media_type=kind, headers={"Content-Disposition": "attachment"})


def library_routes(library: Library) -> APIRouter:
    router, index = APIRouter(prefix="/library", include_in_schema=False), library.index
    decoding = threading.Semaphore(2)  # bounds the pixels in memory

    def find(name: str) -> tuple[Entry, Path]:
        try:
            return library.entry(name)
        except LookupError as error:
            raise HTTPException(404, str(error)) from None

    @router.get("/status")
    def status() -> dict[str, Any]:
        document = library.marks.document
        notes = [library.worker.problem, index.video_advice if index.videos_left_out else ""]
        return library.progress()._asdict() | {
            "folder": real(index.folder).name.encode(errors="replace").decode(),
            "notes": [note for note in notes if note],
            "failures": library.failures,
            "problems": [text.encode(errors="replace").decode() for text in list(library.problems)],
            "marks": len(marks := document.marks),
            "untaught": len({*marks} ^ {*document.taught}),
            "undoable": bool(document.history),
            "teachable": index.retriever.shortlists,
        }

    @router.get("/search")
    def search(phrase: str, top: Top = 48) -> dict[str, Any]:
        found = library.search(phrase, top)
        return {"results": list(map(_described, *found[:2])), "pending": found.pending}

    @router.post("/marks")
    def mark(verdict: Verdict) -> None:
        find(verdict.id)
        library.mark(verdict.id, verdict.phrase, verdict.box, verdict.right)

    @router.post("/undo")
    def undo() -> dict[str, Any]:
        mark = library.undo()
        return {"phrase": mark.phrase, "name": mark.file} if mark else {}

    @router.post("/teach")
    def teach() -> dict[str, int]:
        return dict(zip(("used", "unused"), library.teach(), strict=True))

    @router.post("/model")
    def save_model() -> dict[str, str]:
        folder = library.marks.path.with_name(time.strftime("model-%Y%m%d-%H%M%S"))
        if not folder.exists():
            with atomic(folder) as scratch:
                library.save_model(scratch)
        return {"folder": str(real(folder))}

    @router.get("/model.zip")
    def zipped_model() -> Response:
        with (
            tempfile.TemporaryDirectory() as home,
            zipfile.ZipFile(file := io.BytesIO(), "w") as packed,
        ):
            library.save_model(Path(home, "taught"))
            for path in sorted(Path(home).rglob("*")):
                packed.write(path, path.relative_to(home))
        return _download(file.getvalue(), "application/zip")

    @router.get("/marks.jsonl")
    def marks() -> Response:
        return _download(exports.marked_scenes(library), "application/jsonl")

    @router.get("/results.csv")
    def results(phrase: str, top: Top = 48) -> Response:
        return _download(exports.results_table(phrase, library.search(phrase, top)), "text/csv")

    @router.get("/media/{name}/video")
    def video(name: str) -> Response:
        entry, path = find(name)
        if entry.time is None or path.suffix.lower() not in PLAYABLE:
            raise HTTPException(404, "browsers cannot play this file")
        return FileResponse(path, media_type=f"video/{PLAYABLE[path.suffix.lower()]}")

    @router.get("/media/{name}/clip")
    def clip(name: str) -> Response:
        entry, path = find(name)
        if entry.time is None:
            raise HTTPException(404, "this is a photo")
        with decoding, library.worker.paused(), tempfile.TemporaryDirectory() as home:
            write_clip(path, entry.time, made := Path(home, "clip.mp4"))
            return Response(made.read_bytes(), media_type="video/mp4", headers=KEPT)

    @router.get("/media/{name}/{size}")
    def picture(name: str, size: Literal["small", "large"]) -> Response:
        entry, path = find(name)
        with decoding:
            source = path if entry.time is None else Video(path).frame_at(entry.time)
            return Response(as_jpeg(source, SIDES[size]), media_type="image/jpeg", headers=KEPT)

    return router
