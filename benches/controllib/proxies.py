"""Starts Gunwale, Traefik and the backend, and takes readings from a running proxy."""

import http.client
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from comparelib import loopback
from comparelib.errors import RunError
from comparelib.process import Command, Server, serve

from .objects import CLASS

LOOPBACK = "127.0.0.1"

_PATIENCE_SECONDS = 120
_MIN_PAUSE_SECONDS = 0.0002
_IDLE_WINDOW_SECONDS = 0.1
_IDLE_MILLISECONDS = 2

_BACKEND = """\
daemon off;
pid nginx.pid;
user root root;
error_log stderr error;
events {{ worker_connections 16000; }}
worker_rlimit_nofile 16384;
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    keepalive_requests 4000000000;
    server {{
        {listen}
        return 200 "ok";
    }}
}}
"""


@dataclass(frozen=True)
class Rig:
    folder: Path
    gunwale: Path
    nginx: Path
    traefik: Path | None
    rounds: int
    gateway_crds: Path | None


class Proxy:
    def __init__(self, server: Server, port: int, admin_port: int) -> None:
        self.port = port
        self.pid = server.child.pid
        self.link = http.client.HTTPConnection(LOOPBACK, port, _PATIENCE_SECONDS)
        self._server = server
        self._admin_port = admin_port

    def status(self, host: str, path: str = "/") -> int:
        self.link.request("GET", path, headers={"Host": host})
        response = self.link.getresponse()
        response.read()
        return response.status

    def expect(self, status: int, host: str, path: str = "/") -> None:
        if (found := self.status(host, path)) != status:
            raise RunError(f"{host}{path} answered {found}, not {status}")

    def first_200(self, host: str, path: str = "/") -> float:
        """Asks until the answer is 200, and returns when that came."""
        return self.when(
            f"{host}{path} to be served", lambda: self.status(host, path) == 200
        )

    def when(self, what: str, has_happened: Callable[[], bool]) -> float:
        start = time.perf_counter()
        while not has_happened():
            waited = time.perf_counter() - start
            if waited > _PATIENCE_SECONDS or self._server.child.poll() is not None:
                raise RunError(f"waited in vain for {what}")
            # Asking without a pause would take a CPU from the work that we wait for.
            time.sleep(max(_MIN_PAUSE_SECONDS, waited / 100))
        return time.perf_counter()

    def wait_until_idle(self) -> None:
        def is_idle() -> bool:
            before = self.cpu_milliseconds()
            time.sleep(_IDLE_WINDOW_SECONDS)
            return self.cpu_milliseconds() - before < _IDLE_MILLISECONDS

        self.when("the proxy to fall idle", is_idle)

    def cpu_milliseconds(self) -> float:
        return sum(self._server.cpu_nanoseconds().values()) / 1e6

    def resident_mib(self) -> float:
        return self._mib("VmRSS")

    def peak_mib(self) -> float:
        return self._mib("VmHWM")

    def metric(self, series: str) -> float:
        page = loopback.request(self._admin_port, "/metrics")[1].decode()
        found = re.search(rf"^{re.escape(series)} (\S+)$", page, re.MULTILINE)
        if not found:
            raise RunError(f"/metrics has no {series}")
        return float(found[1])

    def _mib(self, field: str) -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        fields = dict(line.split(":", 1) for line in lines)
        return int(fields[field].split()[0]) / 1024


@contextmanager
def gunwale(
    rig: Rig, *flags: str | Path, gateway_port: int | None = None
) -> Iterator[Proxy]:
    """Yields as soon as it is ready. Requests go to `gateway_port`, or else --http."""
    port, https_port, admin_port = loopback.free_ports(3)
    command: Command = [
        *(rig.gunwale, "ingress", *flags),
        *("--http", f"{LOOPBACK}:{port}", "--https", f"{LOOPBACK}:{https_port}"),
        *("--admin", f"{LOOPBACK}:{admin_port}", "--workers", "2"),
        *("--access-log", "off", "--drain-delay", "0s"),
    ]
    port = gateway_port or port
    with _run(rig, "gunwale", command, port, admin_port, "/readyz") as proxy:
        yield proxy


@contextmanager
def traefik(rig: Rig, binary: Path) -> Iterator[Proxy]:
    """Yields when it listens, which may be before it has any routes."""
    port, admin_port = loopback.free_ports(2)
    # It writes status only if given an `ingressendpoint`.
    command: Command = [
        binary,
        "--global.checknewversion=false",
        "--global.sendanonymoususage=false",
        f"--entrypoints.web.address={LOOPBACK}:{port}",
        "--entrypoints.web.asdefault=true",
        f"--entrypoints.traefik.address={LOOPBACK}:{admin_port}",
        "--ping=true",
        "--providers.providersthrottleduration=0s",
        "--providers.kubernetesingress.throttleduration=0s",
        f"--providers.kubernetesingress.ingressclass={CLASS}",
    ]
    with _run(rig, "traefik", command, port, admin_port, "/ping") as proxy:
        yield proxy


@contextmanager
def backend(rig: Rig, addresses: Sequence[str]) -> Iterator[int]:
    """Answers 200 to everything, on the port that it yields."""
    [port] = loopback.free_ports(1)
    listen = [f"listen {address}:{port};" for address in {*addresses, LOOPBACK}]
    config = rig.folder / "backend.conf"
    config.write_text(_BACKEND.format(listen=" ".join(listen)))
    command: Command = [rig.nginx, "-e", "stderr", "-p", rig.folder, "-c", config]
    with serve(
        "the backend", command, all_cpus(), rig.folder / "backend.log"
    ) as server:
        server.wait_until(lambda: loopback.accepts(port))
        yield port


def all_cpus() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0))


@contextmanager
def _run(
    rig: Rig, name: str, command: Command, port: int, admin_port: int, probe: str
) -> Iterator[Proxy]:
    def is_ready() -> bool:
        return (
            loopback.accepts(admin_port)
            and loopback.request(admin_port, probe)[0] == 200
        )

    with serve(name, command, all_cpus(), rig.folder / f"{name}.log") as server:
        proxy = Proxy(server, port, admin_port)
        with closing(proxy.link):
            proxy.when(f"{name} to be ready", is_ready)
            yield proxy
