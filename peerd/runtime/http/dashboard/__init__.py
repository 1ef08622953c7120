"""The dashboard: the files in `static`, and the routes that they poll. The page may load nothing from elsewhere."""

import math
import time
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

from aiohttp import web

from peerd import limits
from peerd.core.news.messages import State
from peerd.core.snapshot import timestamp
from peerd.runtime import drift
from peerd.runtime.http.answers import Refusal, shared, whole_number
from peerd.runtime.http.dashboard.plot import Plotter
from peerd.runtime.notices.wording import site
from peerd.runtime.service import SERVICE, Service
from peerd.wire.overhead import HANDSHAKE, frame_bytes, keepalive_bytes, wire_bytes

EVENTS = 40
SITES, FIELDS = 20, 16
STEPS = 400  # Of a chart of scores: about one for each pixel.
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
async def get_state(request: web.Request) -> web.StreamResponse:
    """Costs no message to any other peer."""
    service = request.app[SERVICE]
    x, y, span = (whole_number(request, name) for name in ("x", "y", "span"))
    if max(x or 0, y or 0) >= service.settings.dim:
        raise Refusal(400, f"x and y number the fields, from 0 to {service.settings.dim - 1}")
    fields = None if x is None or y is None else (x, y)
    state = partial(_state, service, request.app[PLOTTER])
    return await shared(request, state, fields, span, "microclusters" in request.query)


@routes.get("/dashboard/scores")
async def get_scores(request: web.Request) -> web.StreamResponse:
    async def scores(span: float) -> dict[str, Any]:
        return {"scores": await request.app[SERVICE].past.scores(span, STEPS)}

    return await shared(request, scores, whole_number(request, "span") or limits.MAX_SECONDS)


@routes.get("/dashboard/{file}")
async def get_file(request: web.Request) -> web.Response:
    return _file(request.match_info["file"])


def sign_in(headers: dict[str, str] | None) -> web.Response:
    """What a browser shows to someone who has not given the token."""
    response = _file("sign-in.html")
    response.set_status(401)
    response.headers.update(headers or {})
    return response


async def _state(
    service: Service, plotter: Plotter, fields: tuple[int, int] | None, span: int | None, microclusters: bool
) -> dict[str, Any]:
    plot = await plotter.plot(service, fields, microclusters)
    return {
        "status": service.status(),
        "cluster": service.settings.cluster,
        "microclusters": service.microclusters and ("ready" if service.microclusters.ready else "loading"),
        "every_point_bytes": _every_point_bytes(service),
        "history": service.history.last(span or limits.MAX_HISTORY),
        "events": list(service.events.recent)[-EVENTS:],
        "plot": plot,
        **_findings(service),
    }


def _findings(service: Service) -> dict[str, Any]:
    """What has changed, and where."""
    snapshot, postings = service.driver.snapshot(), service.driver.node.board.postings.values()
    details = snapshot.drift and snapshot.drift.details()
    posted = sorted((each for each in postings if each.state != "usual"), key=lambda each: each.since)
    troubles = sorted(
        (each for each in posted if each.subject.kind == "site"), key=lambda each: get_args(State).index(each.state)
    )
    return {
        "now": timestamp(time.time(), "milliseconds"),
        "drift": details and details | {"fields": details["fields"][:FIELDS]},
        "moved": service.history.leading_fields(snapshot, service.settings.fields)[:FIELDS],
        "own_sites": drift.own_sites(service, SITES),
        "troubled": len(troubles),
        "troubles": list(map(site, troubles[:SITES])),
        "departures": [site(each) for each in posted if each.subject.kind == "peer"],
    }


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
