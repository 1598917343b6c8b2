"""What a request must pass before its body is read, and while it is."""

import asyncio
import ipaddress
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_SECONDS = 120  # or a stalled client would hold its place in the queue for ever
FORM_BYTES = 1 << 16  # allowed for the other fields, beside the photo
POLICY = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    def __init__(self, app: ASGIApp, max_upload_mb: float, max_queue: int, local: bool) -> None:
        self.app, self.max_queue, self.local, self.queued = app, max_queue, local, 0
        self.max_bytes = max_upload_mb * 1e6 + FORM_BYTES
        self.too_large = HTTPException(413, f"the upload is over the limit of {max_upload_mb:g} MB")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        posted = scope["method"] == "POST"
        if refusal := self._refusal(Headers(scope=scope), posted, scope["path"]):
            response = JSONResponse(
                {"detail": refusal.detail}, refusal.status_code, refusal.headers
            )
            return await response(scope, receive, send)
        self.queued += posted

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(POLICY)
            await send(message)

        try:
            await self.app(scope, self._limited(receive) if posted else receive, send_with_policy)
        finally:
            self.queued -= posted

    def _refusal(self, headers: Headers, posted: bool, path: str) -> HTTPException | None:
        host = headers.get("host", "")
        # Any web page that the user visits can send to loopback, under its own name or by a form.
        if self.local and not _is_loopback(host):
            return HTTPException(
                403, "this server answers only to localhost and loopback addresses"
            )
        # A browser says whether the page is ours, which holds behind a proxy that rewrites Host.
        site = headers.get("sec-fetch-site", "none")
        foreign = site != "none" or headers.get("origin", f"://{host}").partition("://")[2] != host
        if (posted or path.startswith("/library")) and site != "same-origin" and foreign:
            return HTTPException(403, "pages from other sites may not use this server")
        if int(headers.get("content-length", 0)) > self.max_bytes:
            return self.too_large
        if posted and self.queued >= self.max_queue:
            return HTTPException(503, "the queue is full; try again shortly", {"Retry-After": "1"})
        return None

    def _limited(self, receive: Receive) -> Receive:
        received, deadline = 0, asyncio.get_running_loop().time() + UPLOAD_SECONDS

        async def limited() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the upload took over {UPLOAD_SECONDS} s") from None
            received += len(message.get("body", b""))
            if received > self.max_bytes:  # a chunked upload states no length
                raise HTTPException(413, self.too_large.detail)
            return message

        return limited


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
