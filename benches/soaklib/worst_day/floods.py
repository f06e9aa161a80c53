"""The noisy tenant's clients. They run in a process of their own, and ignore every error."""

import asyncio
import base64
import itertools
import random
import socket
import struct
from collections.abc import Callable, Coroutine, Iterable
from contextlib import ExitStack, suppress

from comparelib.scenarios import KIB, MIB
from comparelib.site import LOOPBACK

from . import site

_Flood = Callable[[ExitStack], Coroutine[None, None, None]]
_DATA, _HEADERS, _SETTINGS = 0, 1, 4
_END_STREAM, _END_HEADERS = 1, 4
_GET, _POST = b"\x82", b"\x83"
_STREAMS = range(1, 256, 2)
_CLIENT = "127.0.9.1"
_SEND_SECONDS = 0.05


async def run(seconds: float) -> None:
    """Each flood comes and goes on its own schedule, so that they meet in many combinations."""
    waves: list[_Flood] = [
        _stalled_streams,
        _stalled_downloads,
        _unread_responses,
        _stalled_uploads,
        _unfinished_headers,
        _tunnels,
    ]
    server = await asyncio.start_server(
        _unreading_pod, site.UNREADING, site.POD_PORT, limit=KIB, backlog=4096
    )
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), server, asyncio.TaskGroup() as group:
            for seed, flood in enumerate(waves):
                group.create_task(_repeat(flood, random.Random(seed)))
            group.create_task(_repeat(_wrong_passwords, random.Random(-1)))
            group.create_task(_repeat(_fast_download, random.Random(-2)))


async def _repeat(flood: _Flood, chance: random.Random) -> None:
    while True:
        await asyncio.sleep(chance.uniform(2, 25))
        with ExitStack() as held:
            await flood(held)
            await asyncio.sleep(chance.uniform(5, 20))


async def _send(held: ExitStack, data: bytes) -> socket.socket:
    loop, link = asyncio.get_running_loop(), held.enter_context(socket.socket())
    link.setblocking(False)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * KIB)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with suppress(OSError, TimeoutError):
        link.bind((_CLIENT, 0))
        async with asyncio.timeout(_SEND_SECONDS):
            await loop.sock_connect(link, (LOOPBACK, site.HTTP))
            await loop.sock_sendall(link, data)
    await asyncio.sleep(0)
    return link


async def _send_each(held: ExitStack, messages: Iterable[bytes]) -> None:
    for message in messages:
        await _send(held, message)


def _http1(service: str, path: str, fields: str = "") -> bytes:
    return f"GET {path} HTTP/1.1\r\nhost: {service}.noisy.test\r\n{fields}\r\n".encode()


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return (
        len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload
    )


def _http2(method: bytes, service: str, flags: int) -> bytes:
    host = f"{service}.noisy.test".encode()
    block = method + b"\x86\x04\x05/huge\x01" + bytes([len(host)]) + host
    requests = (_frame(_HEADERS, _END_HEADERS | flags, n, block) for n in _STREAMS)
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    return preface + _frame(_SETTINGS, 0, 0, b"") + b"".join(requests)


async def _stalled_streams(held: ExitStack) -> None:
    requests = [_http2(_GET, name, _END_STREAM) for name in ("files", "files-h2c")]
    await _send_each(held, requests * 29)


async def _stalled_downloads(held: ExitStack) -> None:
    await _send_each(held, [_http1("files", "/huge")] * 500)


async def _unread_responses(held: ExitStack) -> None:
    await _send_each(held, [_http1("files", "/medium")] * 500)


async def _stalled_uploads(held: ExitStack) -> None:
    links = [await _send(held, _http2(_POST, "uploads", 0)) for _ in range(12)]
    data = b"".join(_frame(_DATA, 0, n, bytes(16_000)) * 4 for n in _STREAMS)
    for link in links:
        with suppress(OSError, TimeoutError):
            async with asyncio.timeout(1):
                await asyncio.get_running_loop().sock_sendall(link, data)


async def _unfinished_headers(held: ExitStack) -> None:
    await _send_each(held, [b"GET / HTTP/1.1\r\nx: " + b"x" * 60 * KIB] * 2000)


async def _tunnels(held: ExitStack) -> None:
    upgrade = "connection: upgrade\r\nupgrade: websocket\r\n"
    requests = (_http1(name, "/", upgrade) for name in site.TUNNEL_SERVICES)
    await _send_each(held, itertools.islice(itertools.cycle(requests), 5000))


async def _wrong_passwords(held: ExitStack) -> None:
    guesses = (base64.b64encode(b"user-0:%d" % n).decode() for n in range(300))
    fields = (f"authorization: Basic {guess}\r\n" for guess in guesses)
    await _send_each(held, (_http1("private", "/small", one) * 8 for one in fields))


async def _fast_download(held: ExitStack) -> None:
    fields = "accept-encoding: gzip\r\nconnection: close\r\n"
    link = await _send(held, _http1("files", "/text", fields))
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
    with suppress(OSError):
        while await asyncio.get_running_loop().sock_recv(link, MIB):
            await asyncio.sleep(0)


async def _unreading_pod(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Accepts a WebSocket, and leaves any other request unread for half a minute."""
    with suppress(OSError):
        if b"websocket" in await reader.read(KIB):
            writer.write(
                b"HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n"
            )
            await reader.read()
        else:
            await asyncio.sleep(30)
    writer.transport.abort()
