"""What frames cost at the IP layer, with TLS 1.3, TCP and IPv4. The daemon and the simulator both count by this."""

import numpy as np

from peerd import limits
from peerd.wire.framing import encode
from peerd.wire.messages import Probe, Report, Request

MONTH = 30 * 86400
RECORD = 16384  # The most that one TLS record holds.
RECORD_OVERHEAD = 22  # A header of 5 bytes, the content type, and a tag of 16.
SEGMENT = 1448  # The most that one packet holds.
PACKET_OVERHEAD = 52  # IPv4, and TCP with timestamps. An acknowledgement is a packet with nothing else.
HANDSHAKE = 3000  # To open and close a connection, both ways: TCP, the preamble, and TLS with two certificates.
KEEPALIVE = 2 * PACKET_OVERHEAD  # TCP's own probe and its answer, the cheapest way to keep a connection open.
ANSWERED = Probe, Request  # The other end responds to these at once.


def wire_bytes(size: int, answered: bool = False) -> int:
    """The cost of writing `size` bytes of frames at once, with the acknowledgements that come back.

    TCP acknowledges every second packet, and the last. If the frames are `answered` at once, the answer carries the
    last acknowledgement.

    >>> wire_bytes(3), wire_bytes(3, answered=True), wire_bytes(3000)
    (129, 77, 3282)
    """
    if not size:
        return 0
    size += RECORD_OVERHEAD * -(-size // RECORD)
    packets = -(-size // SEGMENT)
    return size + PACKET_OVERHEAD * (packets + (packets + 1) // 2 - answered)


def keepalive_bytes(silence: float) -> int:
    """The least that it costs to keep a connection open through so many seconds of silence."""
    return KEEPALIVE * int(silence / limits.LONGEST_HEARTBEAT - 1e-9)


def monthly(size: float, period: float) -> float:
    """A month of sending `size` bytes once a period, and of keeping the connection open in between."""
    return (size + keepalive_bytes(period)) * MONTH / period


def every_point(dim: int, rate: float, bucket: float) -> float:
    """A month of sending points whole, as float32, with the rows of one bucket interval in one frame."""
    rows = rows_a_frame(rate, bucket)
    return monthly(wire_bytes(frame_bytes(rows, dim)), rows / rate)


def rows_a_frame(rate: float, bucket: float) -> int:
    return max(int(rate * bucket), 1)


def frame_bytes(rows: int, dim: int) -> int:
    """A frame of points is taken to have the header of a report."""
    values = rows * dim
    encoded = min(values, RECORD)  # The header grows no further, and a fast stream's frame may be huge.
    return len(encode(Report(0, 0, np.zeros(encoded, np.float32)))) + 4 * (values - encoded) if rows else 0
