"""The detection server and its page."""

import errno
import ipaddress
import logging
import socket
from contextlib import nullcontext, suppress
from typing import Any

from hoikit.apps.library.library import Library
from hoikit.apps.library.marks import Marks
from hoikit.errors import HoikitError, first_line, require
from hoikit.inference import Detector

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    """Take the port now, so that a busy one is refused before a model takes seconds to load."""
    require("serve", "fastapi", "uvicorn", "python_multipart")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else first_line(error)
        raise HoikitError(f"{host}, port {port}: {reason}") from None


def serve(
    detector: Detector,
    listener: socket.socket,
    max_upload_mb: float,
    max_queue: int,
    marks: Marks | None = None,
) -> None:
    """Answer until interrupted. With `marks`, their folder is served too."""
    import uvicorn

    from hoikit.server.app import create_app

    host, port = listener.getsockname()[:2]
    private = ipaddress.ip_address(host).is_loopback
    library = Library(detector, marks) if marks else None
    limits: dict[str, Any] = {"max_upload_mb": max_upload_mb, "max_queue": max_queue}
    app = create_app(detector, local=private, library=library, **limits)
    log.info("serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    if marks:
        log.info("marks are kept in %s", marks.path)
    if not private:
        exposed = "see the folder's photos and videos" if marks else "use it"
        log.warning("anyone who can reach this address can %s: there is no login", exposed)
    with suppress(KeyboardInterrupt), library or nullcontext():
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
