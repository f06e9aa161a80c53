"""The pods, and the ways in which they fail."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from comparelib import tools
from comparelib.process import Server, output_of, serve
from comparelib.proxies.nginx import nginx_command
from comparelib.scenarios import MIB

from ..rig import write_backend_files
from . import site

_THROTTLE = f"if ($server_addr = {site.THROTTLING}) {{ return 429; }}"


@dataclass(frozen=True)
class Pods:
    frozen: Server

    def fail(self) -> None:
        for address in site.DROPPED:
            _nft(f"add element ip soak dropped {{ {address} }}")
        os.killpg(self.frozen.child.pid, signal.SIGSTOP)

    def recover(self) -> None:
        _nft("flush set ip soak dropped")
        os.killpg(self.frozen.child.pid, signal.SIGCONT)

    def delete(self, address: str) -> None:
        _nft(f"add element ip soak deleted {{ {address} }}")

    def restore_deleted(self) -> None:
        _nft("flush set ip soak deleted")


@contextmanager
def start(folder: Path) -> Iterator[Pods]:
    """Call this only in a network namespace of the run's own."""
    output_of([tools.find("ip"), "link", "set", "lo", "up"])
    _nft("""table ip soak {
        set dropped { type ipv4_addr; }
        set deleted { type ipv4_addr; }
        chain input {
            type filter hook input priority 0;
            ip daddr @dropped drop
            ip saddr @dropped drop
            ip daddr @deleted meta l4proto tcp reject with tcp reset
        }
    }""")
    good = [*site.HEALTHY, *site.DROPPED, *site.MOVING, site.THROTTLING]
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(_nginx(folder / name, addresses))
            for name, addresses in (
                ("good", good),
                ("frozen", [site.FROZEN]),
                ("noisy", [site.NOISY]),
            )
        }
        pods = Pods(servers["frozen"])
        stack.callback(pods.recover)
        yield pods


@contextmanager
def _nginx(folder: Path, addresses: list[str]) -> Iterator[Server]:
    folder.mkdir()
    (folder / "text").write_text(os.urandom(25 * MIB).hex())
    listen = " ".join(f"listen {address}:{site.POD_PORT};" for address in addresses)
    config = write_backend_files(folder, f"{listen} {_THROTTLE}")
    command = nginx_command(tools.nginx(), config)
    cpus = frozenset(os.sched_getaffinity(0))
    with serve("a pod", command, cpus, folder / "log") as server:
        server.wait_until((folder / "nginx.pid").exists)
        yield server


def _nft(command: str) -> None:
    output_of([tools.find("nft"), command])
