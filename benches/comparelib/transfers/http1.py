"""One HTTP/1.1 exchange with chunked bodies, with the methods of an HTTP/2 stream."""

import asyncio

from ..errors import RunError

_CHUNKED = "transfer-encoding: chunked\r\n"


class Stream:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._left_in_chunk = 0

    def request(self, method: str, host: str, path: str) -> None:
        framing = "" if method == "GET" else _CHUNKED
        head = f"{method} {path} HTTP/1.1\r\nhost: {host}\r\n{framing}\r\n"
        self._writer.write(head.encode())

    def respond(self) -> None:
        # So that the proxy does not send a second request on this connection.
        head = f"HTTP/1.1 200 OK\r\nconnection: close\r\n{_CHUNKED}\r\n"
        self._writer.write(head.encode())

    async def read_head(self) -> None:
        head = await self._reader.readuntil(b"\r\n\r\n")
        if _CHUNKED.encode() not in head.lower():
            raise RunError(f"expected a chunked body after {head[:200]!r}")

    async def read(self, limit: int) -> bytes:
        """Empty at the end of the body."""
        if not self._left_in_chunk:
            self._left_in_chunk = int(await self._reader.readuntil(b"\r\n"), 16)
        data = await self._reader.readexactly(min(limit, self._left_in_chunk))
        self._left_in_chunk -= len(data)
        if not self._left_in_chunk:
            await self._reader.readexactly(2)
        return data

    async def write(self, data: bytes, message_bytes: int) -> None:
        messages = (
            data[at : at + message_bytes] for at in range(0, len(data), message_bytes)
        )
        self._writer.write(b"".join(b"%x\r\n%b\r\n" % (len(m), m) for m in messages))
        await self._writer.drain()

    def end(self) -> None:
        self._writer.write(b"0\r\n\r\n")
