"""Measures one scenario, the proxies taking turns."""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from . import loopback, parity
from .backend import Backend
from .errors import RunError
from .h2load import H2load
from .machine import CpuPlan
from .process import Server, serve
from .proxies import Proxy, Setting
from .results import Result, Sample, Series
from .scenarios import Scenario
from .site import Certificate

_MAX_WARM_UP_SECONDS = 1.0


@dataclass(frozen=True)
class Rig:
    """What all turns share."""

    folder: Path
    cpus: CpuPlan
    certificate: Certificate
    backend: Backend
    generator: H2load

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


def run(
    rig: Rig, scenario: Scenario, proxies: list[Proxy], rounds: int, seconds: float
) -> Result:
    series = {proxy.label: Series(proxy.label, proxy.is_peer) for proxy in proxies}
    with rig.backend.serve(scenario, rig.new_folder()) as backend_port:
        for index in range(rounds):
            first = index % len(proxies)
            for proxy in proxies[first:] + proxies[:first]:
                turn = f"{scenario.name}, round {index + 1}/{rounds}, {proxy.label}"
                try:
                    sample = _take_turn(rig, scenario, proxy, backend_port, seconds)
                except RunError as error:
                    raise RunError(f"{turn}: {error}") from None
                print(f"{turn}: {sample.cpu_us_per_request:.1f} µs", file=sys.stderr)
                series[proxy.label].samples.append(sample)
    return Result(scenario, list(series.values()))


def _take_turn(
    rig: Rig, scenario: Scenario, proxy: Proxy, backend_port: int, seconds: float
) -> Sample:
    http, https, admin = loopback.free_ports(3)
    setting = Setting(
        scenario, rig.new_folder(), rig.certificate, http, https, admin, backend_port
    )
    command = proxy.configure(setting)
    with serve(proxy.label, command, rig.cpus.proxy, setting.folder / "log") as server:
        server.wait_until(lambda: proxy.is_ready(setting))
        parity.check(setting)
        rate = _warm_up(rig.generator, setting, min(seconds / 2, _MAX_WARM_UP_SECONDS))
        requests = max(round(rate * seconds), scenario.in_flight)
        return _measure(rig.generator, setting, server, requests, _time_limit(seconds))


def _warm_up(generator: H2load, setting: Setting, seconds: float) -> float:
    """Sends growing batches for about `seconds`. Returns the last one's rate."""
    scenario = setting.scenario
    deadline = time.monotonic() + seconds
    requests = 4 * scenario.in_flight
    while True:
        batch = generator.send(scenario, setting.port, requests, _time_limit(seconds))
        if time.monotonic() >= deadline:
            return batch.per_second
        requests *= 2


def _measure(
    generator: H2load, setting: Setting, server: Server, requests: int, limit: float
) -> Sample:
    before = server.cpu_nanoseconds()
    batch = generator.send(setting.scenario, setting.port, requests, limit)
    after = server.cpu_nanoseconds()
    if not before.keys() <= after.keys():
        raise RunError("one of its processes ended, so its CPU time is unknown")
    microseconds = (sum(after.values()) - sum(before.values())) / 1000
    return Sample(microseconds / batch.requests, batch.requests, batch.per_second)


def _time_limit(expected_seconds: float) -> float:
    """Generous: it is there to end a hang, not a slow turn on a busy machine."""
    return 30 + 10 * expected_seconds
