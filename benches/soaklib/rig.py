"""The proxy under test and the backend behind it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from comparelib import loopback, tools
from comparelib.process import Server, serve
from comparelib.proxies.nginx import nginx_command
from comparelib.scenarios import KIB, MIB
from comparelib.site import LOOPBACK, response_body

from .churn import Churn

SMALL = response_body(KIB)
MEDIUM = response_body(300 * KIB)
HUGE_BYTES = 5 * 1024 * MIB
_PODS = 6


@dataclass(frozen=True)
class Rig:
    proxy: Server
    churn: Churn
    http: int
    https: int
    admin: int

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.proxy.child.pid}/fd"))

    def metric(self, name: str) -> int:
        page = loopback.request(self.admin, "/metrics")[1].decode()
        lines = (line for line in page.splitlines() if line.startswith(name))
        return sum(int(line.split()[-1]) for line in lines)


@contextmanager
def start(binary: Path, folder: Path) -> Iterator[Rig]:
    http, https, admin, *pods = loopback.free_ports(3 + _PODS)
    cpus = frozenset(os.sched_getaffinity(0))
    churn = Churn(folder, pods)
    command = [
        *(str(binary), "ingress", f"--from={churn.manifests}"),
        *(f"--http={LOOPBACK}:{http}", f"--https={LOOPBACK}:{https}"),
        *(f"--admin={LOOPBACK}:{admin}", "--workers=2", "--drain-delay=0s"),
    ]
    listen = " ".join(f"listen {LOOPBACK}:{port};" for port in pods)
    nginx = nginx_command(tools.nginx(), write_backend_files(folder, listen))
    with (
        serve("the backend", nginx, cpus, folder / "backend.log") as backend,
        serve("Gunwale", command, cpus, folder / "log", Path(os.devnull)) as proxy,
    ):
        backend.wait_until(lambda: all(map(loopback.accepts, pods)))
        proxy.wait_until(lambda: _is_ready(admin))
        yield Rig(proxy, churn, http, https, admin)


def _is_ready(admin: int) -> bool:
    return loopback.accepts(admin) and loopback.request(admin, "/readyz")[0] == 200


def write_backend_files(folder: Path, listen: str) -> Path:
    """Returns nginx's configuration, whose server begins with `listen`."""
    (folder / "small").write_bytes(SMALL)
    (folder / "medium").write_bytes(MEDIUM)
    # A sparse file, which takes no room.
    with (folder / "huge").open("wb") as huge:
        huge.truncate(HUGE_BYTES)
    template = Path(__file__).with_name("backend.conf").read_text()
    config = folder / "backend.conf"
    config.write_text(template.replace("# LISTEN", listen))
    return config
