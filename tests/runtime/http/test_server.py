import asyncio
import socket

from peerd.runtime.address import Address
from tests.runtime.http.web import call


async def test_a_client_that_leaves_before_its_answer_is_no_error(embed, caplog):
    peer = await embed()
    for _ in range(20):
        with socket.create_connection(Address.parse(peer.addresses["http"])) as client:
            client.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await asyncio.sleep(0)
    assert (await call(peer, "/status"))[0] == 200
    assert caplog.text == ""
