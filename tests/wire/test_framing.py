from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerd import limits
from peerd.errors import ProtocolError
from peerd.wire.framing import FrameReader, encode
from peerd.wire.messages import Direction, Heartbeat, Redirect
from tests.wire.strategies import MESSAGES

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def plain(message):
    return msgspec.to_builtins(message, enc_hook=np.ndarray.tolist)


def framed(body):
    return b"\xff" + len(body).to_bytes(4) + body


@seeded
@given(st.lists(MESSAGES, max_size=3), st.integers(1, 300))
def test_messages_arrive_whole_however_the_bytes_are_cut(messages, size):
    frames, reader = [encode(message) for message in messages], FrameReader()
    stream = b"".join(frames)
    arrived = [message for at in range(0, len(stream), size) for message in reader.feed(stream[at : at + size])]
    assert [type(message) for message in arrived] == [type(message) for message in messages]
    assert list(map(plain, arrived)) == list(map(plain, messages))


@seeded
@given(MESSAGES, st.randoms(use_true_random=True))
def test_a_damaged_frame_is_refused_or_is_another_sound_message(message, random):
    for _ in range(30):
        frame = bytearray(encode(message))
        at = random.randrange(len(frame))
        frame[at : at + random.choice([0, 1, 1, 1, 2])] = random.randbytes(random.choice([0, 1, 1, 1, 2]))
        with suppress(ProtocolError):
            for read in FrameReader().feed(bytes(frame)):
                assert len(encode(read)) < 10 * len(frame) + 100


@seeded
@given(st.integers(-128, 127), st.binary(max_size=40))
def test_any_extension_is_a_finite_array_or_is_refused(code, data):
    with suppress(ProtocolError):
        (message,) = FrameReader().feed(framed(msgspec.msgpack.encode([10, 0, 0, msgspec.msgpack.Ext(code, data)])))
        assert np.isfinite(message.vectors).all()


@pytest.mark.parametrize(
    "frame",
    [
        b"\x00",
        b"\x02\x91\x63",
        b"\x03\x91\x00\x00",
        b"\xff" + (limits.MAX_FRAME_BYTES + 1).to_bytes(4),
        framed(b"\x92\x00" + b"\x91" * 10_000_000 + b"\x00"),
        framed(b"\x93\x0f\x00\x92\x02\xdd\xff\xff\xff\xff"),
        framed(b"\x92\x07\xa3\xff:1"),
        encode(Redirect("no port", "enter")),
        encode(Direction(0, 0, np.array([np.nan]))),
        encode(Direction(0, 0, np.array([1e101]))),
    ],
    ids=["empty", "tag", "trailing", "long", "deep", "false length", "utf-8", "address", "nan", "huge"],
)
def test_a_bad_frame_is_refused(frame):
    with pytest.raises(ProtocolError):
        FrameReader().feed(frame)


def test_a_heartbeat_is_three_bytes():
    assert encode(Heartbeat()) == b"\x02\x91\x00"
