"""The routes of the baseline, of drift and of sites."""

from aiohttp import web

from peerd import limits
from peerd.core.drift.baseline import Baseline
from peerd.runtime import drift
from peerd.runtime.http.answers import Refusal, answer, whole_number
from peerd.runtime.http.uploads import DamagedBodyError, Upload
from peerd.runtime.service import SERVICE

routes = web.RouteTableDef()


@routes.get("/baseline")
async def get_baseline(request: web.Request) -> web.Response:
    return web.Response(body=drift.baseline(request.app[SERVICE]).document(), content_type="application/json")


@routes.post("/baseline")
async def post_baseline(request: web.Request) -> web.Response:
    document = bytearray()
    try:
        async for chunk in Upload(request).chunks():
            document += chunk
            if len(document) > limits.MAX_BASELINE_BYTES:
                raise Refusal(413, f"a baseline has at most {limits.MAX_BASELINE_BYTES} bytes")
    except DamagedBodyError as error:
        raise Refusal(400, str(error)) from None
    return answer(await drift.set_baseline(request.app[SERVICE], Baseline.read(bytes(document)) if document else None))


@routes.post("/baseline/draft")
async def post_draft(request: web.Request) -> web.Response:
    return answer(await drift.draft(request.app[SERVICE]))


@routes.delete("/baseline")
async def delete_baseline(request: web.Request) -> web.Response:
    await drift.clear_baseline(request.app[SERVICE])
    return answer({"baseline": None})


@routes.get("/drift")
async def get_drift(request: web.Request) -> web.Response:
    return answer(await drift.measure(request.app[SERVICE]))


@routes.get("/sites")
async def get_sites(request: web.Request) -> web.Response:
    return answer(await drift.sites(request.app[SERVICE], whole_number(request, "top")))


@routes.get("/examples")
async def get_examples(request: web.Request) -> web.Response:
    cluster = None if request.query.get("cluster") == "novel" else whole_number(request, "cluster")
    count, model = whole_number(request, "n"), request.query.get("model")
    return answer(await drift.examples(request.app[SERVICE], "novel" if cluster is None else cluster, count, model))
