"""The detection server and its page."""

import errno
import ipaddress
import logging
import socket
from contextlib import suppress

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
    detector: Detector, listener: socket.socket, max_upload_mb: float, max_queue: int
) -> None:
    """Answer until interrupted."""
    import uvicorn

    from hoikit.server.app import create_app

    host, port = listener.getsockname()[:2]
    private = ipaddress.ip_address(host).is_loopback
    app = create_app(detector, max_upload_mb=max_upload_mb, max_queue=max_queue, local=private)
    log.info("serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    if not private:
        log.warning("anyone who can reach this address can use it: there is no login")
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
