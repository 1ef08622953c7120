"""A slow line on loopback: a TCP proxy with a delay and a rate limit each way."""

import asyncio
import math
from contextlib import asynccontextmanager, suppress

from peerd.runtime.address import Address

PACKET = 1448


@asynccontextmanager
async def slow_line(target, round_trip=0.0, bandwidth=math.inf):
    """Gives an address that leads to `target`. `bandwidth` is in bits a second. Connecting takes a round trip too."""
    loop, tasks = asyncio.get_running_loop(), set()

    async def carry(reader, writer):
        packets = asyncio.Queue()

        async def deliver():
            while True:
                due, packet = await packets.get()
                await asyncio.sleep(due - loop.time())
                if not packet:
                    return writer.close()
                writer.write(packet)

        async with asyncio.TaskGroup() as group:
            group.create_task(deliver())
            with suppress(ConnectionError):
                while packet := await reader.read(PACKET):
                    await asyncio.sleep(8 * len(packet) / bandwidth)
                    packets.put_nowait((loop.time() + round_trip / 2, packet))
            packets.put_nowait((loop.time() + round_trip / 2, b""))

    async def serve(reader, writer):
        tasks.add(asyncio.current_task())
        ends = [writer]
        with suppress(asyncio.CancelledError, ConnectionError):
            await asyncio.sleep(round_trip)
            far_reader, far_writer = await asyncio.open_connection(*Address.parse(target))
            ends.append(far_writer)
            await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))
        for end in ends:
            end.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)
