"""The endpoints."""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import FileResponse

from hoikit.errors import HoikitError
from hoikit.inference import Detector
from hoikit.media import read_photo
from hoikit.scene import Scene
from hoikit.server.gate import Gate

MAX_PHRASES = 100
PREVIEW = 1600
PAGE = Path(__file__).with_name("page")
_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"description": "The upload is too large."},
    422: {"description": "The photo or a phrase cannot be read; `detail` says why."},
    503: {"description": "The queue is full."},
}

Photo = Annotated[UploadFile, File(description="A photo, in any format that hoikit reads.")]


def create_app(
    detector: Detector, *, max_upload_mb: float, max_queue: int, local: bool = True
) -> FastAPI:
    """With `local`, it answers only to a loopback name, which stops DNS rebinding."""
    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    app = FastAPI(title="hoikit", version=version("hoikit"), redoc_url=None, telemetry=silent)
    app.add_middleware(Gate, max_upload_mb=max_upload_mb, max_queue=max_queue, local=local)
    worker = ThreadPoolExecutor(1)  # one photo uses every core, and bounds the decoded pixels

    async def work(upload: UploadFile, job: Callable[[io.BytesIO], bytes], kind: str) -> Response:
        def run() -> bytes:
            photo = io.BytesIO(upload.file.read())
            photo.name = (upload.filename or "upload")[:255]  # only ever text in the answer
            return job(photo)

        try:
            return Response(
                await asyncio.wrap_future(worker.submit(run)), media_type=kind, headers=_POLICY
            )
        except HoikitError as error:
            raise HTTPException(422, str(error)) from None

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
            found = detector.detect(photo, phrases=phrase, threshold=threshold)
            return msgspec.json.encode(msgspec.structs.replace(found, image=photo.name))

        return await work(image, job, "application/json")

    @app.post("/preview", include_in_schema=False)
    async def preview(image: Photo) -> Response:
        """The photo as the model saw it: browsers lack some formats, and turn others wrongly."""

        def job(photo: io.BytesIO) -> bytes:
            pixels, file = read_photo(photo, PREVIEW // 2).pixels, io.BytesIO()
            pixels.thumbnail((PREVIEW, PREVIEW))
            pixels.save(file, "JPEG", quality=90)
            return file.getvalue()

        return await work(image, job, "image/jpeg")

    @app.get("/health")
    async def health() -> dict[str, str | float]:
        """Answers at once, however long the queue is."""
        model = detector.model.config.__struct_config__.tag
        return {"status": "ok", "model": model, "threshold": detector.threshold}

    def page(name: str) -> Callable[[], Response]:
        return lambda: FileResponse(PAGE / name, headers=_POLICY)

    for route, name in {"/": "index.html", "/page.css": "page.css", "/page.js": "page.js"}.items():
        app.get(route, include_in_schema=False)(page(name))
    app.openapi()["components"]["schemas"] |= parts
    return app
