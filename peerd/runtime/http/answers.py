"""What all routes share: answers in JSON, refusals, and numbers from a query."""

import msgspec
from aiohttp import web


class Refusal(Exception):
    """Raised by a route to answer `{"error": reason}`."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers


def answer(value: object, code: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value) + b"\n", status=code, content_type="application/json")


def whole_number(request: web.Request, name: str) -> int | None:
    if not (text := request.query.get(name)):
        return None
    if not (text.isdecimal() and len(text) < 20):
        raise Refusal(400, f"{name} must be a whole number, not {text!r:.60}")
    return int(text)
