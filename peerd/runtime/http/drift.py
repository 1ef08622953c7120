"""The routes of the baseline, of drift and of sites."""

from functools import partial

from aiohttp import web

from peerd import limits
from peerd.core.drift.baseline import Baseline
from peerd.core.drift.view import Drift
from peerd.runtime import drift
from peerd.runtime.budget import Claim
from peerd.runtime.http.answers import Encoded, Refusal, answer, shared, whole_number
from peerd.runtime.http.turns import TURNS
from peerd.runtime.http.uploads import DamagedBodyError, Upload
from peerd.runtime.service import SERVICE

routes = web.RouteTableDef()


@routes.get("/baseline")
async def get_baseline(request: web.Request) -> web.StreamResponse:
    return await shared(request, lambda: Encoded([drift.baseline(request.app[SERVICE]).document()]))


@routes.post("/baseline")
async def post_baseline(request: web.Request) -> web.StreamResponse:
    service = request.app[SERVICE]

    async def put(document: bytes) -> Drift:
        given = await service.driver.lanes["baseline"].run(partial(Baseline.read, document)) if document else None
        return await drift.set_baseline(service, given)

    with Claim(service.unfinished) as claim:
        return await shared(request, put, await _document(request, claim))


@routes.post("/baseline/draft")
async def post_draft(request: web.Request) -> web.StreamResponse:
    return await shared(request, partial(drift.draft, request.app[SERVICE]))


@routes.delete("/baseline")
async def delete_baseline(request: web.Request) -> web.StreamResponse:
    await drift.clear_baseline(request.app[SERVICE])
    return answer({"baseline": None})


@routes.get("/drift")
async def get_drift(request: web.Request) -> web.StreamResponse:
    return await shared(request, partial(drift.measure, request.app[SERVICE]))


@routes.get("/sites")
async def get_sites(request: web.Request) -> web.StreamResponse:
    return await shared(request, partial(drift.sites, request.app[SERVICE]), whole_number(request, "top"))


@routes.get("/examples")
async def get_examples(request: web.Request) -> web.StreamResponse:
    cluster = None if request.query.get("cluster") == "novel" else whole_number(request, "cluster")
    arguments = "novel" if cluster is None else cluster, whole_number(request, "n"), request.query.get("model")
    return await shared(request, partial(drift.examples, request.app[SERVICE]), *arguments)


async def _document(request: web.Request, claim: Claim) -> bytes:
    upload, document = Upload(request, claim), bytearray()
    try:
        while not upload.ended:
            document += await upload.read(len(document))
            if upload.size > limits.MAX_BASELINE_BYTES:
                raise Refusal(413, f"a baseline has at most {limits.MAX_BASELINE_BYTES} bytes")
            await request.app[TURNS].take(long=True)
    except DamagedBodyError as error:
        raise Refusal(400, str(error)) from None
    await claim.hold(len(document))
    return bytes(document)
