"""The well-behaved tenant's clients, which give up after two seconds."""

import asyncio
import base64
import itertools
import re
import time
from dataclasses import dataclass, field

from comparelib.site import LOOPBACK

from . import site

_PATIENCE_SECONDS = 2
_INTERVAL_SECONDS = 0.1
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_Link = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Call:
    started: float
    seconds: float
    # A status, or the name of an error.
    result: str


@dataclass
class Caller:
    """Starts ten requests a second, whatever becomes of earlier requests."""

    service: str
    calls: list[Call] = field(default_factory=list)
    _idle: list[_Link] = field(default_factory=list)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for number in itertools.count():
                group.create_task(self._call(number))
                await asyncio.sleep(_INTERVAL_SECONDS)

    async def _call(self, number: int) -> None:
        started = time.monotonic()
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                result = await self._request(number)
        except (OSError, EOFError) as error:
            result = type(error).__name__
        self.calls.append(Call(started, time.monotonic() - started, result))

    async def _request(self, number: int) -> str:
        # Every third request opens a connection, and every tenth has a larger response.
        reuses = number % 3 > 0
        self._idle = [link for link in self._idle if _is_open(link)]
        if reuses and self._idle:
            reader, writer = self._idle.pop()
        else:
            source = (f"127.0.8.{number % 5 + 1}", 0)
            reader, writer = await asyncio.open_connection(
                LOOPBACK, site.HTTP, local_addr=source
            )
        # A new user each second has a password that the proxy has not cached.
        user = number // 10 % len(site.PASSWORDS)
        login = base64.b64encode(f"user-{user}:{site.PASSWORDS[user]}".encode())
        path = "/small" if number % 10 else "/medium"
        try:
            writer.write(
                f"GET {path} HTTP/1.1\r\nhost: {self.service}.good.test\r\n"
                f"authorization: Basic {login.decode()}\r\n\r\n".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            length = _LENGTH.search(head)
            await reader.readexactly(int(length[1]) if length else 0)
        except BaseException:
            writer.transport.abort()
            raise
        if reuses:
            self._idle.append((reader, writer))
        else:
            writer.close()
        return head[9:12].decode()


def _is_open(link: _Link) -> bool:
    """Like any client, this one drops an idle connection that the server has closed."""
    is_open = not link[0].at_eof() and link[0].exception() is None
    if not is_open:
        link[1].close()
    return is_open
