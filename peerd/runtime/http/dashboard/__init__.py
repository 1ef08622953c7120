"""The dashboard: the files in `static`, and the one route that they poll. The page may load nothing from elsewhere."""

import math
import time
from functools import cache
from pathlib import Path

from aiohttp import web

from peerd import limits
from peerd.runtime.http.answers import Refusal, answer, whole_number
from peerd.runtime.http.dashboard.plot import Plotter
from peerd.runtime.service import SERVICE, Service
from peerd.wire.overhead import HANDSHAKE, frame_bytes, keepalive_bytes, wire_bytes

EVENTS = 40
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
PLOTTER = web.AppKey("plotter", Plotter)

routes = web.RouteTableDef()


@routes.get("/")
async def get_page(request: web.Request) -> web.Response:
    return _file("index.html")


@routes.get("/dashboard/state")
async def get_state(request: web.Request) -> web.Response:
    """Costs no message to any other peer."""
    service = request.app[SERVICE]
    x, y, span = (whole_number(request, name) for name in ("x", "y", "span"))
    if max(x or 0, y or 0) >= service.settings.dim:
        raise Refusal(400, f"x and y number the fields, from 0 to {service.settings.dim - 1}")
    fields = None if x is None or y is None else (x, y)
    plot = await request.app[PLOTTER].plot(service, fields, "microclusters" in request.query)
    return answer(
        {
            "status": service.status(),
            "cluster": service.settings.cluster,
            "microclusters": service.microclusters and ("ready" if service.microclusters.ready else "loading"),
            "every_point_bytes": _every_point_bytes(service),
            "history": service.history.last(span or limits.MAX_HISTORY),
            "events": list(service.events.recent)[-EVENTS:],
            "plot": plot,
        }
    )


@routes.get("/dashboard/{file}")
async def get_file(request: web.Request) -> web.Response:
    return _file(request.match_info["file"])


def _every_point_bytes(service: Service) -> int:
    """What it would have cost on the wire to send this peer's points as they came, counted as `simulate` does."""
    seconds, settings = time.monotonic() - service.driver.started, service.settings
    frames = max(min(service.driver.batches, math.ceil(seconds / settings.bucket)), 1)
    size = frame_bytes(round(service.accepted / frames), settings.dim)
    return HANDSHAKE + frames * (wire_bytes(size) + keepalive_bytes(seconds / frames))


def _file(name: str) -> web.Response:
    if name not in _files():
        raise web.HTTPNotFound
    headers = {"Content-Security-Policy": POLICY, "Referrer-Policy": "no-referrer"}
    return web.Response(body=_files()[name], content_type=TYPES[Path(name).suffix], charset="utf-8", headers=headers)


@cache
def _files() -> dict[str, bytes]:
    return {
        path.name: path.read_bytes() for path in (Path(__file__).parent / "static").iterdir() if path.suffix in TYPES
    }
