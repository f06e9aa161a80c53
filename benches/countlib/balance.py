"""How a few long HTTP/2 connections spread over two workers."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypedDict

from comparelib.h2load import H2load
from comparelib.report import align
from comparelib.scenarios import SCENARIOS

from .rig import Rig

_SCENARIO = SCENARIOS["h2"]
_SAMPLE_SECONDS = 0.05


class Share(TypedDict):
    open_connections: int
    cpu_ms: float


def measure(rig: Rig, requests: int) -> list[Share]:
    """By worker."""
    h2load = H2load(rig.cpus)
    with rig.start(_SCENARIO, 2) as running, ThreadPoolExecutor(1) as pool:
        before = [_cpu_ms(worker) for worker in running.workers]
        samples = [running.open_connections()]
        load = pool.submit(h2load.send, running.setting, requests)
        while wait([load], _SAMPLE_SECONDS).not_done:
            samples.append(running.open_connections())
        load.result()
        fullest = max(samples, key=sum)
        return [
            Share(open_connections=count, cpu_ms=_cpu_ms(worker) - start)
            for count, worker, start in zip(
                fullest, running.workers, before, strict=True
            )
        ]


def table(shares: list[Share]) -> list[str]:
    total = sum(share["cpu_ms"] for share in shares)
    rows = [["Worker", "Open connections", "CPU ms", "Share of CPU"]]
    for index, share in enumerate(shares):
        count, cpu = share["open_connections"], share["cpu_ms"]
        rows.append([str(index), str(count), f"{cpu:.0f}", f"{cpu / total:.1%}"])
    return align(rows, right=range(1, 4))


def failures(shares: list[Share]) -> list[str]:
    counts = [share["open_connections"] for share in shares]
    even = [_SCENARIO.connections // 2] * 2
    return [] if counts == even else [f"connections were {counts}, expected {even}"]


def _cpu_ms(thread: Path) -> float:
    return int((thread / "schedstat").read_text().split()[0]) / 1e6
