import asyncio
import socket
import ssl

import pytest

from peerd.runtime.links.tls import read_keys, write_key
from peerd.runtime.tls.session import Session


@pytest.fixture
async def sessions(tmp_path):
    write_key(tmp_path / "key")
    (key,) = read_keys(tmp_path / "key")
    ends, pair = socket.socketpair(), (Session(key.dialling), Session(key.listening))
    with ends[0], ends[1]:
        for end in ends:
            end.setblocking(False)
        await asyncio.gather(*(session.shake_hands(end) for session, end in zip(pair, ends, strict=True)))
    return pair


async def test_records_may_arrive_a_byte_at_a_time(sessions):
    sender, receiver = sessions
    plain, whole = b"", 0
    for byte in sender.encrypt(bytes(20_000)) + sender.encrypt(b"end"):
        plain += receiver.decrypt(bytes([byte]))
        whole += not receiver.in_record
    assert (plain, whole) == (bytes(20_000) + b"end", 3)


async def test_a_damaged_record_is_an_error(sessions):
    sender, receiver = sessions
    record = bytearray(sender.encrypt(b"a frame"))
    record[-1] ^= 1
    with pytest.raises(ssl.SSLError):
        receiver.decrypt(bytes(record))
