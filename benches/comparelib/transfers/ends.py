"""The client and the backend on either side of a proxy, and the bodies between them."""

import asyncio
import socket
import ssl
import zlib
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from .. import site
from ..errors import RunError
from ..proxies import Setting
from ..scenarios import KIB, MIB, Load, Protocol, Side
from . import http1, http2, relay

Stream = http1.Stream | http2.Stream
_Output = TypeVar("_Output")

ROUND_TRIP_SECONDS = 0.05
_FAST_WINDOW = 4 * MIB
_SLOW_READ_BYTES = 8 * KIB
_SLOW_READ_SECONDS = 0.25
_WRITE_BYTES = 64 * KIB
_MESSAGES_PER_WRITE = 32
_SOCKET_BUFFER = 32 * KIB
_ETHERNET_SEGMENT = 1460


@dataclass
class _Tally:
    size: int = 0
    checksum: int = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self.checksum = zlib.crc32(data, self.checksum)


class Ends:
    def __init__(self, setting: Setting, tasks: asyncio.TaskGroup) -> None:
        self._setting = setting
        self._scenario = setting.scenario
        self._slow = self._scenario.load is not Load.THROUGHPUT
        self._window = http2.DEFAULT_WINDOW if self._slow else _FAST_WINDOW
        self._group = tasks
        self._tasks: list[asyncio.Task[object]] = []
        self._writers: list[asyncio.StreamWriter] = []
        self._servers: list[asyncio.Server] = []
        self._accepted: asyncio.Queue[Stream] = asyncio.Queue()
        self._transfers: list[asyncio.Task[None]] = []
        self._finishing = asyncio.Event()
        self._sent, self._received = 0, 0

    @classmethod
    @asynccontextmanager
    async def around(cls, setting: Setting) -> AsyncIterator["Ends"]:
        """Runs the backend during the block. A failed transfer ends the block."""
        async with asyncio.TaskGroup() as tasks:
            ends = cls(setting, tasks)
            try:
                await ends._start_backend()
                yield ends
            finally:
                ends._close()

    @property
    def in_transit(self) -> int:
        """Bytes that have been sent and not yet read."""
        return self._sent - self._received

    @property
    def received(self) -> int:
        return self._received

    async def connect(self) -> Stream:
        """Opens a connection to the proxy, for one transfer."""
        port = self._setting.port
        if self._scenario.far is Side.CLIENT:
            port = await self._start_relay(0, port)
        link = self._socket()
        await asyncio.get_running_loop().sock_connect(link, (site.LOOPBACK, port))
        if self._scenario.client is Protocol.HTTP1:
            reader, writer = await asyncio.open_connection(sock=link)
            self._writers.append(writer)
            return http1.Stream(reader, writer)
        tls = ssl.create_default_context(cafile=self._setting.trust)
        tls.set_alpn_protocols(["h2"])
        reader, writer = await asyncio.open_connection(
            sock=link, ssl=tls, server_hostname=site.HOST
        )
        self._writers.append(writer)
        connection = http2.Connection(reader, writer, self._window)
        connection.send_preface(client=True)
        self._spawn(connection.run())
        return connection.open()

    async def start(self, clients: list[Stream]) -> None:
        """Sends the requests one at a time, which pairs the ends. Then the bodies flow."""
        self._finishing.clear()
        upload = self._scenario.sender is Side.CLIENT
        pairs = []
        for client in clients:
            client.request("POST" if upload else "GET", site.HOST, site.RESPONSE_PATH)
            # A proxy may hold a head back until the body begins.
            if upload:
                await client.write(b".", 1)
            backend = await self._accepted.get()
            if not upload:
                backend.respond()
                await backend.write(b".", 1)
            sender, receiver = (client, backend) if upload else (backend, client)
            await receiver.read_head()
            if (first := await receiver.read(KIB)) != b".":
                raise RunError(f"the body began with {first[:200]!r}")
            pairs.append((sender, receiver))
        self._transfers = [self._spawn(self._transfer(*pair)) for pair in pairs]

    async def finish(self) -> None:
        """Ends each body, and waits until all of it has arrived."""
        self._finishing.set()
        await asyncio.wait(self._transfers)

    async def _transfer(self, sender: Stream, receiver: Stream) -> None:
        sending = self._spawn(self._send(sender))
        received = await self._receive(receiver)
        if not sending.done() or received != sending.result():
            raise RunError(f"a body was cut or changed: {received.size} bytes arrived")
        if self._scenario.sender is Side.CLIENT:
            receiver.respond()
            receiver.end()
            await sender.read_head()
            if response := await sender.read(KIB):
                raise RunError(f"an upload was answered with {response[:200]!r}")

    async def _send(self, stream: Stream) -> _Tally:
        message = self._scenario.message_bytes
        data = site.response_body(min(message * _MESSAGES_PER_WRITE, _WRITE_BYTES))
        tally = _Tally()
        while not self._finishing.is_set():
            await stream.write(data, message)
            tally.add(data)
            self._sent += len(data)
            # A write that did not have to wait would keep the other tasks from running.
            await asyncio.sleep(0)
        stream.end()
        return tally

    async def _receive(self, stream: Stream) -> _Tally:
        if self._scenario.load is Load.STALLED_READERS:
            await self._finishing.wait()
        tally = _Tally()
        while True:
            slow = self._slow and not self._finishing.is_set()
            if not (data := await stream.read(_SLOW_READ_BYTES if slow else MIB)):
                return tally
            tally.add(data)
            self._received += len(data)
            if slow:
                await asyncio.sleep(_SLOW_READ_SECONDS * len(data) / _SLOW_READ_BYTES)

    async def _start_backend(self) -> None:
        port = self._setting.backend_port
        far = self._scenario.far is Side.BACKEND
        listening = await self._listen(0 if far else port, self._serve)
        if far:
            await self._start_relay(port, listening)

    async def _serve(self, link: relay.Link) -> None:
        if self._scenario.upstream is Protocol.HTTP1:
            self._accepted.put_nowait(http1.Stream(*link))
            return
        connection = http2.Connection(*link, self._window)
        connection.send_preface(client=False)
        await connection.run(self._accepted.put_nowait)

    async def _start_relay(self, port: int, to_port: int) -> int:
        async def serve(link: relay.Link) -> None:
            onward = await asyncio.open_connection(site.LOOPBACK, to_port)
            self._writers.append(onward[1])
            await relay.run(link, onward, ROUND_TRIP_SECONDS)

        return await self._listen(port, serve)

    async def _listen(
        self, port: int, serve: Callable[[relay.Link], Coroutine[None, None, None]]
    ) -> int:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._writers.append(writer)
            self._spawn(serve((reader, writer)))

        listener = self._socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((site.LOOPBACK, port))
        self._servers.append(await asyncio.start_server(accept, sock=listener))
        return int(listener.getsockname()[1])

    def _socket(self) -> socket.socket:
        # asyncio sets TCP_NODELAY only if the protocol is named.
        link = socket.socket(proto=socket.IPPROTO_TCP)
        link.setblocking(False)
        if self._slow:
            # With loopback's own sizes, the kernel would take megabytes of each body.
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, _ETHERNET_SEGMENT)
            for buffer in (socket.SO_RCVBUF, socket.SO_SNDBUF):
                link.setsockopt(socket.SOL_SOCKET, buffer, _SOCKET_BUFFER)
        return link

    def _spawn(self, work: Coroutine[None, None, _Output]) -> asyncio.Task[_Output]:
        task = self._group.create_task(work)
        self._tasks.append(task)
        return task

    def _close(self) -> None:
        for server in self._servers:
            server.close()
        for task in self._tasks:
            task.cancel()
        for writer in self._writers:
            writer.transport.abort()
