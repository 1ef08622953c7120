"""The HTTP server. To add routes, give a module a `routes` table and list it in `ROUTES`; the guard covers them all."""

import asyncio
import logging
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from peerd import limits
from peerd.errors import AbsentError, ConfigError, PeerdError
from peerd.runtime.budget import Budget
from peerd.runtime.http import bodies, dashboard, drift, routes
from peerd.runtime.http.answers import UNREAD, Refusal, answer
from peerd.runtime.http.connections import Connection, Connections
from peerd.runtime.http.dashboard.plot import Plotter
from peerd.runtime.http.guard import OPEN_ROUTES, Guard
from peerd.runtime.http.turns import TURNS, Turns, is_quick
from peerd.runtime.service import SERVICE, Service
from peerd.runtime.tls.certificate import Certificate
from peerd.runtime.tls.transport import Secured

ROUTES = (routes.routes, bodies.routes, drift.routes, dashboard.routes)
GUARD = web.AppKey("guard", Guard)

SHUTDOWN_SECONDS = 0.25  # For requests under way to finish.
KEEPALIVE_SECONDS = 75.0  # Longer than proxies and scrapers usually keep an idle connection.
UNSENT_BYTES = 1 << 18  # That the kernel takes for a client. It would take megabytes for one that does not read.
TCP_NOTSENT_LOWAT = 25  # Some builds of Python lack the name.
HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Cache-Control": "no-store"}

# The parser's errors quote the line at fault, which may hold a token, and their client has had its 400. A client that
# leaves before its answer is no fault either.
_NOT_OURS = (HttpProcessingError, ConnectionError)
_log = logging.getLogger(__name__)
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _NOT_OURS)))


@asynccontextmanager
async def serve_http(
    service: Service, listener: socket.socket, guard: Guard, tls: Certificate | None = None
) -> AsyncIterator[None]:
    app = web.Application(middlewares=[_admit])
    app[SERVICE], app[GUARD] = service, guard
    app[TURNS], app[UNREAD] = Turns(), Budget(limits.MAX_UNREAD_BYTES)
    app[dashboard.PLOTTER] = Plotter()
    app.on_response_prepare.append(_add_headers)
    for table in ROUTES:
        app.add_routes(table)
    runner = web.AppRunner(
        app,
        logger=_log,
        access_log=None,
        handler_cancellation=True,
        auto_decompress=False,  # aiohttp takes half a gzip file for a whole one.
        shutdown_timeout=SHUTDOWN_SECONDS,
        keepalive_timeout=KEEPALIVE_SECONDS,
    )
    await runner.setup()
    assert runner.server
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox's kernel may lack it.
            listener.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES)
    connect = Connections(runner.server)
    server = await asyncio.get_running_loop().create_server(
        lambda: Secured(tls.context(), connect()) if tls else connect(),
        sock=listener,
        backlog=limits.MAX_HTTP_CONNECTIONS,
    )
    try:
        yield
    finally:
        server.close()  # Not `wait_closed`, which from Python 3.12 waits for every client to leave.
        service.events.close()
        await runner.cleanup()


@web.middleware
async def _admit(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Every request passes the guard and waits for its turn, and every error becomes an answer in JSON."""
    app, connection = request.app, Connection.of(request)
    connection.begin(request)
    try:
        if request.path not in OPEN_ROUTES:
            await app[TURNS].take(long=not is_quick(request))
        if app[GUARD].check(request):
            connection.let_in()
        return await handler(request)
    except (Refusal, PeerdError, web.HTTPMethodNotAllowed, web.HTTPNotFound) as error:
        error.__traceback__ = error.__context__ = None  # Their frames hold the body, often in a cycle with a future.
        return _refused(request, error)
    finally:
        connection.end()


def _refused(request: web.Request, error: Exception) -> web.Response:
    code, reason, headers = 503, str(error), {}
    match error:
        case Refusal():
            code, headers = error.status, error.headers or {}
        case ConfigError():
            code = 400
        case AbsentError():
            code = 404
        case web.HTTPMethodNotAllowed():
            allowed = ", ".join(sorted(error.allowed_methods))
            code, reason, headers = 405, f"this route takes {allowed}", {"Allow": allowed}
        case web.HTTPNotFound():
            paths = sorted({resource.canonical for resource in request.app.router.resources()})
            code, reason = 404, f"there is no such route; try {', '.join(paths)}"
    if code == 401 and request.path == "/" and "text/html" in request.headers.get("Accept", ""):
        return dashboard.sign_in(headers)
    response = answer({"error": reason}, code)
    response.headers.update({"Retry-After": "1"} if code == 503 else headers)
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
