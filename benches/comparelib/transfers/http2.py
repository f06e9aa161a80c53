"""As much HTTP/2 as a transfer needs: framing and flow control.

Header blocks are not decoded. A transfer is checked by the bytes of its body.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ..errors import RunError

DEFAULT_WINDOW = 65_535
_MAX_WINDOW = 2**31 - 1
_MAX_FRAME = 16_384
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RST_STREAM, _SETTINGS = 0, 1, 3, 4
_PING, _GOAWAY, _WINDOW_UPDATE = 6, 7, 8
_END_STREAM = _ACK = 1
_INITIAL_WINDOW_SIZE = 4


class Connection:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, window: int
    ) -> None:
        self.writer = writer
        self.send_window = DEFAULT_WINDOW
        self._reader = reader
        self._window = window
        self._peer_window = DEFAULT_WINDOW
        self._streams: dict[int, Stream] = {}

    def send_preface(self, client: bool) -> None:
        self.writer.write(
            (_PREFACE if client else b"")
            + _frame(
                _SETTINGS,
                0,
                0,
                _INITIAL_WINDOW_SIZE.to_bytes(2) + self._window.to_bytes(4),
            )
            # Only the streams' windows hold the sender back.
            + _window_update(0, _MAX_WINDOW - DEFAULT_WINDOW)
        )

    def open(self) -> "Stream":
        return self._add(2 * len(self._streams) + 1)

    async def run(self, accept: Callable[["Stream"], None] | None = None) -> None:
        """Reads frames until the connection ends. A server passes `accept`."""
        with suppress(OSError, asyncio.IncompleteReadError):
            if accept and await self._reader.readexactly(len(_PREFACE)) != _PREFACE:
                raise RunError("the proxy did not speak HTTP/2 to the backend")
            pending, unacknowledged = b"", 0
            while received := await self._reader.read(1 << 20):
                pending, start = pending + received, 0
                while (
                    end := start + 9 + int.from_bytes(pending[start : start + 3])
                ) <= len(pending):
                    kind, flags = pending[start + 3 : start + 5]
                    number = int.from_bytes(pending[start + 5 : start + 9])
                    if accept and kind == _HEADERS and number not in self._streams:
                        accept(self._add(number))
                    self._handle(kind, flags, number, pending[start + 9 : end])
                    unacknowledged += end - start - 9 if kind == _DATA else 0
                    start = end
                pending = pending[start:]
                if unacknowledged > _MAX_WINDOW // 2:
                    self.writer.write(_window_update(0, unacknowledged))
                    unacknowledged = 0
        for stream in self._streams.values():
            stream.fail("the proxy closed an HTTP/2 connection")

    def _add(self, number: int) -> "Stream":
        self._streams[number] = Stream(self, number, self._peer_window)
        return self._streams[number]

    def _handle(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        if number:
            if stream := self._streams.get(number):
                stream.handle(kind, flags, payload)
            return
        if kind == _WINDOW_UPDATE:
            self.send_window += int.from_bytes(payload)
        elif kind == _SETTINGS and not flags & _ACK:
            for at in range(0, len(payload), 6):
                if int.from_bytes(payload[at : at + 2]) == _INITIAL_WINDOW_SIZE:
                    window = int.from_bytes(payload[at + 2 : at + 6])
                    for stream in self._streams.values():
                        stream.send_window += window - self._peer_window
                    self._peer_window = window
            self.writer.write(_frame(_SETTINGS, _ACK, 0))
        elif kind == _PING and not flags & _ACK:
            self.writer.write(_frame(_PING, _ACK, 0, payload))
        elif kind == _GOAWAY and (code := int.from_bytes(payload[4:8])):
            raise RunError(f"the proxy sent GOAWAY with error code {code}")
        for stream in self._streams.values():
            stream.changed.set()


class Stream:
    def __init__(self, connection: Connection, number: int, send_window: int) -> None:
        self.send_window = send_window
        self.changed = asyncio.Event()
        self._connection = connection
        self._writer = connection.writer
        self._number = number
        self._unread = bytearray()
        self._has_head = self._ended = False
        self._failure = ""

    def request(self, method: str, host: str, path: str) -> None:
        fields = {
            ":method": method,
            ":scheme": "https",
            ":authority": host,
            ":path": path,
        }
        self._send_head(fields, end=method == "GET")

    def respond(self) -> None:
        self._send_head({":status": "200"}, end=False)

    async def read_head(self) -> None:
        await self._until(lambda: self._has_head)

    async def read(self, limit: int) -> bytes:
        """Empty at the end of the body. Only reading opens the sender's window."""
        await self._until(lambda: bool(self._unread) or self._ended)
        data = bytes(self._unread[:limit])
        del self._unread[:limit]
        if data and not self._ended:
            self._writer.write(_window_update(self._number, len(data)))
        return data

    async def write(self, data: bytes, message_bytes: int) -> None:
        size = min(message_bytes, _MAX_FRAME)
        while data:
            await self._until(lambda: self._credit() > 0)
            credit = self._credit()
            now, data = data[:credit], data[credit:]
            self.send_window -= len(now)
            self._connection.send_window -= len(now)
            self._writer.write(
                b"".join(
                    _frame(_DATA, 0, self._number, now[at : at + size])
                    for at in range(0, len(now), size)
                )
            )
            await self._writer.drain()

    def end(self) -> None:
        self._writer.write(_frame(_DATA, _END_STREAM, self._number))

    def handle(self, kind: int, flags: int, payload: bytes) -> None:
        if kind == _DATA:
            self._unread += payload
        elif kind == _HEADERS:
            self._has_head = True
        elif kind == _WINDOW_UPDATE:
            self.send_window += int.from_bytes(payload)
        elif kind == _RST_STREAM:
            self.fail(f"the proxy reset a stream with code {int.from_bytes(payload)}")
        if kind in (_DATA, _HEADERS) and flags & _END_STREAM:
            self._ended = True
        self.changed.set()

    def fail(self, reason: str) -> None:
        self._failure = self._failure or reason
        self.changed.set()

    def _credit(self) -> int:
        return min(self.send_window, self._connection.send_window)

    def _send_head(self, fields: dict[str, str], end: bool) -> None:
        # Literals without indexing (RFC 7541, 6.2.2), each shorter than 127 bytes.
        block = b"".join(
            b"\0%c%b%c%b" % (len(name), name.encode(), len(value), value.encode())
            for name, value in fields.items()
        )
        end_headers = 4
        flags = end_headers | (_END_STREAM if end else 0)
        self._writer.write(_frame(_HEADERS, flags, self._number, block))

    async def _until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            if self._failure:
                raise RunError(self._failure)
            self.changed.clear()
            await self.changed.wait()


def _frame(kind: int, flags: int, number: int, payload: bytes = b"") -> bytes:
    return (len(payload) << 48 | kind << 40 | flags << 32 | number).to_bytes(
        9
    ) + payload


def _window_update(number: int, increment: int) -> bytes:
    return _frame(_WINDOW_UPDATE, 0, number, increment.to_bytes(4))
