"""Gunwale and its backend, brought up natively or under valgrind."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from comparelib import loopback
from comparelib.backend import Backend
from comparelib.errors import RunError
from comparelib.process import Command, Cpus, Server, serve
from comparelib.proxies import Setting
from comparelib.proxies.gunwale import Gunwale
from comparelib.scenarios import Scenario
from comparelib.site import Certificate

_START_SECONDS = 600
_SETTLE_SECONDS = 60


@dataclass(frozen=True)
class Running:
    setting: Setting
    server: Server
    workers: list[Path]
    """Each worker thread's folder in /proc."""

    def settle(self) -> None:
        """Waits until every worker sleeps in epoll."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while not all(map(_waits_for_events, self.workers)):
            if time.monotonic() > deadline:
                raise RunError(f"a worker is still busy after {_SETTLE_SECONDS} s")
            time.sleep(0.0002)

    def open_connections(self) -> list[int]:
        """By worker."""
        metrics = loopback.request(self.setting.admin_port, "/metrics")[1].decode()
        counts = re.findall(r"(?m)^gunwale_open_connections\{.*\} (\d+)$", metrics)
        return [int(count) for count in counts]


@dataclass(frozen=True)
class Rig:
    binary: Path
    folder: Path
    cpus: Cpus
    certificate: Certificate
    backend: Backend

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @contextmanager
    def start(
        self, scenario: Scenario, workers: int, under: Command = ()
    ) -> Iterator[Running]:
        proxy, folder = Gunwale("Gunwale", self.binary), self.new_folder()
        with self.backend.serve(scenario, self.new_folder()) as backend:
            http, https, admin = loopback.free_ports(3)
            setting = Setting(
                scenario, folder, self.certificate, http, https, admin, backend
            )
            command = [*under, *proxy.configure(setting)]
            command[command.index("--workers") + 1] = str(workers)
            log, discard = folder / "log", Path(os.devnull)
            with serve(proxy.label, command, self.cpus, log, discard) as server:
                server.wait_until(lambda: _is_ready(proxy, setting), _START_SECONDS)
                tasks = Path(f"/proc/{server.child.pid}/task").iterdir()
                named = {(task / "comm").read_text().strip(): task for task in tasks}
                threads = [named[f"worker-{index}"] for index in range(workers)]
                yield Running(setting, server, threads)


def _is_ready(proxy: Gunwale, setting: Setting) -> bool:
    try:
        return proxy.is_ready(setting)
    except RunError:
        # Under valgrind, a probe can time out while it starts.
        return False


def _waits_for_events(thread: Path) -> bool:
    return re.search("epoll|ep_poll", (thread / "wchan").read_text()) is not None
