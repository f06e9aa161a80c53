"""A TCP relay that delays bytes, as a long network path does."""

import asyncio
from contextlib import suppress

_READ_BYTES = 256 * 1024

Link = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def run(one: Link, other: Link, round_trip_seconds: float) -> None:
    """Its buffer has no bound: HTTP/2's flow control limits what is in flight."""
    delay = round_trip_seconds / 2
    await asyncio.gather(
        _forward(one[0], other[1], delay), _forward(other[0], one[1], delay)
    )


async def _forward(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float
) -> None:
    loop = asyncio.get_running_loop()
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with suppress(OSError):
            while data := await reader.read(_READ_BYTES):
                in_flight.put_nowait((loop.time() + delay, data))
        in_flight.put_nowait((loop.time() + delay, b""))

    async def deliver() -> None:
        while True:
            due, data = await in_flight.get()
            if (wait := due - loop.time()) > 0:
                await asyncio.sleep(wait)
            if not data or writer.is_closing():
                writer.close()
                return
            writer.write(data)

    await asyncio.gather(receive(), deliver())
