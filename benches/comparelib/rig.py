"""What all scenarios share, and how a proxy is brought up on it."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import loopback, parity, site
from .backend import Backend
from .dialer import Dialer
from .errors import RunError
from .h2load import H2load
from .machine import CpuPlan
from .process import Server, serve
from .proxies import Proxy, Setting
from .results import Figures, Role, Series, metrics_of
from .scenarios import Scenario
from .site import Certificate, Identity


@dataclass(frozen=True)
class Entrant:
    """A proxy as it is set up for a scenario, and its figures so far."""

    proxy: Proxy
    scenario: Scenario
    series: Series

    @property
    def name(self) -> str:
        baseline = self.series.role is Role.BASELINE
        side = f" ({self.scenario.baseline_name})" if baseline else ""
        return f"{self.scenario.name}, {self.proxy.label}{side}"

    def record(self, figures: Figures) -> None:
        self.series.rounds.append(figures)
        metrics = metrics_of(self.scenario)
        shown = ", ".join(f"{figures[m.key]:.1f} {m.title}" for m in metrics)
        print(f"round {len(self.series.rounds)}, {self.name}: {shown}", file=sys.stderr)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            raise RunError(f"{self.name}: {error}") from None


@dataclass(frozen=True)
class Running:
    entrant: Entrant
    setting: Setting
    server: Server
    seconds_to_serve: float
    callee: Server | None = None
    """The second of two sidecars."""

    def cpu_nanoseconds(self) -> dict[int, int]:
        callee = self.callee.cpu_nanoseconds() if self.callee else {}
        return self.server.cpu_nanoseconds() | callee


@dataclass(frozen=True)
class Rig:
    folder: Path
    cpus: CpuPlan
    certificate: Certificate
    backend: Backend
    h2load: H2load
    dialer: Dialer

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @contextmanager
    def start(self, entrant: Entrant, backend_port: int) -> Iterator[Running]:
        """Runs the proxy during the block, once it has passed the parity checks."""
        proxy, folder = entrant.proxy, self.new_folder()
        http, https, admin = loopback.free_ports(3)
        setting = Setting(
            entrant.scenario, folder, self.certificate, http, https, admin, backend_port
        )
        stdout = setting.access_log if entrant.scenario.access_log else None
        with ExitStack() as stack:
            callee = None
            if entrant.scenario.two_sidecars:
                pair = proxy.configure_pair(setting, Identity.generate(folder))
                command, log = pair.caller, folder / "callee.log"
                callee = stack.enter_context(
                    serve("the callee", pair.callee, self.cpus.proxy, log)
                )
                with entrant.blamed():
                    callee.wait_until(lambda: loopback.accepts(https))
            else:
                command = proxy.configure(setting)
            started = time.monotonic()
            server = stack.enter_context(
                serve(proxy.label, command, self.cpus.proxy, folder / "log", stdout)
            )
            with entrant.blamed():
                if entrant.scenario.sidecar or callee:
                    server.wait_until(lambda: _serves(setting), pause=0.001)
                else:
                    server.wait_until(lambda: proxy.is_ready(setting))
                took = time.monotonic() - started
                # The backend of endless bodies echoes nothing, and makes its own checks.
                if not entrant.scenario.sender:
                    parity.check(setting, request_ids=proxy.makes_request_ids)
            yield Running(entrant, setting, server, took, callee)


def _serves(setting: Setting) -> bool:
    if not loopback.accepts(setting.port):
        return False
    headers = {"Host": site.host(setting.scenario)}
    status, _ = loopback.request(
        setting.port, site.RESPONSE_PATH, headers, setting.trust
    )
    return status == 200
