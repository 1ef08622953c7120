"""HTTP requests to a peer that shares the test's event loop."""

import asyncio

from tests.peers import request


async def call(peer, path, body=None, headers=None):
    return await asyncio.to_thread(request, peer.addresses["http"], path, body, headers)
