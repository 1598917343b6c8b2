"""The endpoints."""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import FileResponse, JSONResponse

from hoikit.apps.library.library import Library
from hoikit.apps.library.previews import as_jpeg
from hoikit.errors import HoikitError
from hoikit.inference import Detector
from hoikit.models.prediction import ADVICE
from hoikit.scene import Scene
from hoikit.server.gate import Gate
from hoikit.server.library import library_routes

MAX_PHRASES = 100
PREVIEW = 1600
PAGE = Path(__file__).with_name("page")
_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"description": "The upload is too large."},
    422: {"description": "The photo or a phrase cannot be read; the detail says why."},
    503: {"description": "The queue is full, or the server ran out of memory."},
}

Photo = Annotated[UploadFile, File(description="A photo, in any format that hoikit reads.")]


def _plain(error: Exception) -> str:
    """Without advice on options that only the server's owner could give."""
    return str(error).replace(ADVICE, "").encode(errors="replace").decode()


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError):
        return JSONResponse({"detail": "the server ran out of memory; try a smaller photo"}, 503)
    if isinstance(error, HoikitError):
        return JSONResponse({"detail": _plain(error)}, 422)
    return JSONResponse({"detail": "the server failed; its log says why"}, 500)


def create_app(
    detector: Detector,
    *,
    max_upload_mb: float,
    max_queue: int,
    local: bool = True,
    library: Library | None = None,
) -> FastAPI:
    """With `local`, it answers only to a loopback name, which stops DNS rebinding."""
    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    # FastAPI's own viewers load their scripts from elsewhere.
    app = FastAPI(
        title="hoikit", version=version("hoikit"), docs_url=None, redoc_url=None, telemetry=silent
    )
    app.add_middleware(Gate, max_upload_mb=max_upload_mb, max_queue=max_queue, local=local)
    for kind in (HoikitError, MemoryError, Exception):
        app.add_exception_handler(kind, _explain)
    worker = ThreadPoolExecutor(1)  # one photo uses every core, and bounds the decoded pixels

    async def work(upload: UploadFile, job: Callable[[io.BytesIO], bytes], kind: str) -> Response:
        def run() -> bytes:
            photo = io.BytesIO(upload.file.read())
            photo.name = (upload.filename or "upload")[:255]  # only ever text in the answer
            with library.worker.paused() if library else nullcontext():
                return job(photo)

        return Response(await asyncio.wrap_future(worker.submit(run)), media_type=kind)

    (scene,), parts = msgspec.json.schema_components(
        [Scene], ref_template="#/components/schemas/{name}"
    )

    @app.post(
        "/detect", responses={200: {"content": {"application/json": {"schema": scene}}}} | _REFUSALS
    )
    async def detect(
        request: Request,
        image: Photo,
        phrase: Annotated[
            list[str] | None, Form(max_length=MAX_PHRASES, description="Score only these.")
        ] = None,
        threshold: Annotated[float | None, Form(ge=0, le=1, description="The least score.")] = None,
    ) -> Response:
        """The scene in one photo."""
        if odd := sorted((await request.form()).keys() - {"image", "phrase", "threshold"}):
            raise HTTPException(422, f"unknown field {odd[0]!r}; use image, phrase and threshold")

        def job(photo: io.BytesIO) -> bytes:
            found = detector.detect(
                photo, phrases=[*filter(None, phrase or ())] or None, threshold=threshold
            )
            return msgspec.json.encode(msgspec.structs.replace(found, image=photo.name))

        return await work(image, job, "application/json")

    @app.post("/preview", include_in_schema=False)
    async def preview(image: Photo) -> Response:
        return await work(image, lambda photo: as_jpeg(photo, PREVIEW), "image/jpeg")

    @app.post("/phrases")
    def phrases(
        phrase: Annotated[list[str], Form(max_length=MAX_PHRASES, description="To be checked.")],
    ) -> list[str | None]:
        """For each phrase, null if the model can score it, or else why not."""

        def refusal(text: str) -> str | None:
            try:
                detector.parse(text)
            except HoikitError as error:
                return _plain(error)
            return None

        return list(map(refusal, phrase))

    @app.get("/health")
    async def health() -> dict[str, str | float]:
        """Answers at once, however long the queue is."""
        model = detector.model.config.__struct_config__.tag
        return {"status": "ok", "model": model, "threshold": detector.threshold}

    def page(name: str) -> Callable[[], Response]:
        return lambda: FileResponse(PAGE / name, headers={"Cache-Control": "no-cache"})

    pages = {"/": "library.html" if library else "photo.html", "/photo": "photo.html"}
    pages |= {f"/{path.name}": path.name for path in PAGE.iterdir() if path.suffix != ".html"}
    for route, name in (pages | {"/docs": "docs.html"}).items():
        app.get(route, include_in_schema=False)(page(name))
    if library:
        app.include_router(library_routes(library))
    app.openapi()["components"]["schemas"] |= parts
    return app
