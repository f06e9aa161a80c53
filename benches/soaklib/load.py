"""Clients of every kind at a bounded rate, while the manifests change."""

import asyncio
import random
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from comparelib.errors import RunError
from comparelib.site import HOST, LOOPBACK

from . import curl
from .churn import PREFIXES
from .rig import MEDIUM, SMALL, Rig

_Link = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_PATIENCE_SECONDS = 30
_HTTP1_CLIENTS = 16


class Load:
    def __init__(self, rig: Rig) -> None:
        self.counts: Counter[str] = Counter()
        self._rig = rig
        self._random = random.Random(0)
        self._tls = ssl.create_default_context(cafile=rig.churn.trust)

    async def run(self) -> None:
        """Goes on until it is cancelled or a request fails."""
        await asyncio.gather(
            *(
                _repeat(partial(self._http1, is_tls=number % 2 == 0), 0)
                for number in range(_HTTP1_CLIENTS)
            ),
            _repeat(self._http2, 0.2),
            _repeat(self._abort_http1, 0.05),
            _repeat(self._abort_http2, 0.5),
            _repeat(self._change, 0),
        )

    async def _http1(self, is_tls: bool) -> None:
        async with self._connect(is_tls) as link:
            for _ in range(self._random.randint(1, 50)):
                is_small = self._random.random() < 0.95
                name, body = ("small", SMALL) if is_small else ("medium", MEDIUM)
                upload = SMALL if self._random.random() < 0.1 else b""
                path = self._path(name)
                status, received = await _exchange(link, HOST, path, upload)
                if (status, received) != (200, body):
                    raise RunError(f"{path} gave {status}: {received[:80]!r}")
                self.counts["HTTP/1.1 requests"] += 1
                await asyncio.sleep(0.02)

    async def _http2(self) -> None:
        path = self._path("small?[1-100]")
        flags = ("--parallel", "--parallel-max", "16")
        responses = await curl.fetch(self._rig, "2", path, len(SMALL), *flags)
        self.counts["HTTP/2 requests"] += responses

    async def _abort_http1(self) -> None:
        """Leaves before or in a head, in an upload, or in a response."""
        get = _head(HOST, self._path("huge"), 0)
        post = _head(HOST, self._path("small"), 9) + b"half"
        sent = self._random.choice([b"", get[:20], post, get])
        async with self._connect(self._random.random() < 0.5) as (reader, writer):
            writer.write(sent)
            if sent is get:
                await reader.readexactly(100_000)
            writer.transport.abort()
        self.counts["aborted clients"] += 1

    async def _abort_http2(self) -> None:
        await curl.abandon(self._rig, self._path("huge"))
        self.counts["aborted clients"] += 1

    async def _change(self) -> None:
        churn = self._rig.churn
        for _ in range(20):
            churn.change_site()
            await asyncio.sleep(0.1)
        churn.replace_tenants()
        # Used once, so that it has pools and metrics to leave behind.
        async with self._connect(is_tls=False) as link:
            tenant = churn.newest_tenant()
            while (status := (await _exchange(link, tenant, "/small"))[0]) == 404:
                await asyncio.sleep(0.05)
        if status != 200:
            raise RunError(f"{tenant} gave {status}")

    def _path(self, name: str) -> str:
        return f"/{self._random.choice(PREFIXES)}/{name}"

    @asynccontextmanager
    async def _connect(self, is_tls: bool) -> AsyncIterator[_Link]:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                reader, writer = await asyncio.open_connection(
                    LOOPBACK,
                    self._rig.https if is_tls else self._rig.http,
                    ssl=self._tls if is_tls else None,
                    server_hostname=HOST if is_tls else None,
                )
                try:
                    yield reader, writer
                finally:
                    writer.close()
        except (OSError, EOFError) as error:
            raise RunError(f"a request failed: {error!r}") from None


async def _repeat(action: Callable[[], Awaitable[None]], pause: float) -> None:
    while True:
        await action()
        await asyncio.sleep(pause)


def _head(host: str, path: str, length: int) -> bytes:
    method, framing = (
        ("POST", f"Content-Length: {length}\r\n") if length else ("GET", "")
    )
    return f"{method} {path} HTTP/1.1\r\nHost: {host}\r\n{framing}\r\n".encode()


async def _exchange(
    link: _Link, host: str, path: str, upload: bytes = b""
) -> tuple[int, bytes]:
    reader, writer = link
    writer.write(_head(host, path, len(upload)) + upload)
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    length = int(head.split(b"\r\ncontent-length:")[1].split(b"\r\n")[0])
    return int(head.split()[1]), await reader.readexactly(length)
