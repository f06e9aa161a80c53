"""Ports and single requests on loopback."""

import http.client
import socket
import ssl
from contextlib import ExitStack, closing
from pathlib import Path

from .errors import RunError
from .site import HOST, LOOPBACK

_TIMEOUT_SECONDS = 10
_ESTABLISHED = "01"


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [
            held.enter_context(socket.create_server((LOOPBACK, 0)))
            for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(_TIMEOUT_SECONDS)
        return probe.connect_ex((LOOPBACK, port)) == 0


def established(port: int) -> int:
    """How many connections a server has accepted on `port` that neither end closed."""
    with Path("/proc/net/tcp").open() as table:
        rows = [line.split() for line in table]
    # A set, since the kernel may list a socket twice. Only an accepted one has an inode.
    inodes = {
        row[9]
        for row in rows
        if row[1].endswith(f":{port:04X}") and row[3] == _ESTABLISHED
    }
    return len(inodes - {"0"})


def request(
    port: int,
    path: str,
    headers: dict[str, str] | None = None,
    trust: Path | None = None,
    upload: bytes | None = None,
) -> tuple[int, bytes]:
    """One HTTP/1.1 request, over TLS if given a certificate to trust."""
    method = "POST" if upload else "GET"
    with closing(http.client.HTTPConnection(LOOPBACK, port, _TIMEOUT_SECONDS)) as link:
        try:
            link.connect()
            if trust:
                context = ssl.create_default_context(cafile=trust)
                link.sock = context.wrap_socket(link.sock, server_hostname=HOST)
            link.request(method, path, upload, headers or {})
            response = link.getresponse()
            return response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            raise RunError(f"{method} {path} failed: {error}") from None
