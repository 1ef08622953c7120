import asyncio
import gzip
import json
import socket
import zlib

import pytest

from peerd.runtime.address import Address
from tests.peers import until
from tests.runtime.http.web import call

ROWS = b"".join(b"%d.125,12345\n" % number for number in range(30_000))
GZIP = {"Content-Encoding": "gzip"}


def head(size):
    return b"POST /points HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % size


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (gzip.compress(ROWS), "x-gzip"),
        (gzip.compress(ROWS[:1001]) + gzip.compress(b"") + gzip.compress(ROWS[1001:]) + bytes(9), "GZIP"),
        (zlib.compress(ROWS), "deflate"),
        (zlib.compress(ROWS, wbits=-15), "deflate"),
        (iter([gzip.compress(ROWS)[:9], gzip.compress(ROWS)[9:]]), "gzip"),
    ],
    ids=["x-gzip", "members", "deflate", "bare deflate", "chunked"],
)
async def test_a_zipped_body_arrives_whole(embed, body, encoding):
    code, receipt = await call(await embed(), "/points", body, {"Content-Encoding": encoding})
    assert (code, receipt["accepted"], receipt["rejected"]) == (200, 30_000, 0)


@pytest.mark.parametrize("share", [0.01, 0.3, 0.5, 0.77])
async def test_a_part_of_a_gzip_body_is_an_error_and_its_cut_row_no_point(embed, share):
    peer, zipped = await embed(k=0, window=30_000), gzip.compress(b"x,y\n" + ROWS)
    code, receipt = await call(peer, "/points", zipped[: int(share * len(zipped))], GZIP)
    assert (code, receipt["error"]) == (400, "the body is cut short")
    assert (await peer.rebuild())["mean"]["center"] == pytest.approx(
        [(receipt["accepted"] - 1) / 2 + 0.125, 12345], 1e-7
    )


async def test_a_bad_checksum_lets_nothing_in(embed, caplog):
    peer, zipped = await embed(), gzip.compress(ROWS, 0).replace(b"12345", b"99999", 1)
    code, receipt = await call(peer, "/points", zipped, GZIP)
    assert (code, receipt["accepted"], "damaged" in receipt["error"], caplog.text) == (400, 0, True, "")
    assert (await call(peer, "/points", b"1,2", {"Content-Encoding": "br"}))[0] == 415


@pytest.mark.parametrize("count", [40, 40_000])
@pytest.mark.parametrize("separator", [",", ";"])
async def test_a_sender_need_not_wait_for_the_answer(embed, count, separator):
    peer = await embed(fields="x,y")
    body = ("time,x,y\n" + "10:00,1,2\n" * count).replace(",", separator).encode()
    address = Address.parse(peer.addresses["http"])

    def send():
        with socket.create_connection(address) as client:
            client.sendall(head(len(body)) + body)

    for _ in range(3):
        await asyncio.to_thread(send) if count > 40 else send()
    await until(lambda: peer.status()["ingest"]["accepted"] == 3 * count)


async def test_the_cuts_of_tcp_change_nothing(embed):
    peer = await embed(fields="x,y")
    body = b'x,y\n1.5,2\n"1,234.5",3\n(5),4\n'
    for cut in range(len(body)):
        reader, writer = await asyncio.open_connection(*Address.parse(peer.addresses["http"]))
        writer.write(head(len(body)) + body[:cut])
        await call(peer, "/healthz")  # By now the peer has read the first part.
        writer.write(body[cut:])
        writer.write_eof()
        assert json.loads((await reader.read()).partition(b"\r\n\r\n")[2])["accepted"] == 3
        writer.close()
    assert (await peer.rebuild())["mean"]["center"] == pytest.approx([1231 / 3, 3])


@pytest.mark.parametrize(
    ("name", "encoding", "kind"),
    [("Été", "cp1252", None), ("Übung", "cp1252", None), ("אב", "utf-8", None), ("µg", "cp1252", "text/csv")],
)
async def test_a_table_may_open_with_any_letter(embed, name, encoding, kind):
    headers = {"Content-Type": kind} if kind else {}
    _, receipt = await call(await embed(fields=[name, "y"]), "/points", f"{name},y\n1,2\n".encode(encoding), headers)
    assert (receipt["accepted"], receipt["rejected"]) == (1, 0)


async def test_requests_that_each_carry_one_field_make_a_point(embed):
    peer = await embed(fields="x,y", hold="1m", label_field="id")
    answers = [await call(peer, "/points", body) for body in (b'{"id":1,"x":1}', b'{"id":2,"y":9}', b'{"id":1,"y":2}')]
    assert [(code, receipt["accepted"], receipt["held"]) for code, receipt in answers] == [(200, 0, 1)] * 2 + [
        (200, 1, 0)
    ]
    assert (await call(peer, "/predict", b'{"id":2,"x":1}\n{"x":1,"y":2}'))[1]["distances"] == [None, 0]
