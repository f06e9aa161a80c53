"""How long a new leader takes to write every status, and what traffic notices."""

import math
import os
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from comparelib import machine
from comparelib.errors import RunError
from comparelib.process import Cpus, serve

from .. import objects, probe
from ..api import Connection
from ..cluster import HOSTS, Cluster
from ..figures import Figure, Result, Target, progress
from ..proxies import Proxy, Rig, all_cpus

_IDLE_SECONDS = 5
_PERCENTILES = {"p50": 0.5, "p99": 0.99, "slowest": 1.0}
# The writes share the workers' CPU, so a request may wait for a short turn of theirs.
_ALLOWANCE_MS = 1


@dataclass(frozen=True)
class _Request:
    sent: float
    seconds: float
    status: int


@dataclass(frozen=True)
class _Round:
    seconds: float
    cpu_seconds: float
    requests: int
    failed: int
    idle: dict[str, float]
    writing: dict[str, float]


def measure(rig: Rig, cluster: Cluster) -> Result:
    rounds = []
    for turn in range(rig.rounds):
        progress(f"status: round {turn + 1} of {rig.rounds}")
        rounds.append(_round(rig, cluster, f"status-{turn}"))

    figures = [
        Figure("Writing every status", "s", [r.seconds for r in rounds]),
        Figure("Gunwale's CPU meanwhile", "s", [r.cpu_seconds for r in rounds]),
        Figure("Requests in a round", "", [r.requests for r in rounds]),
    ]
    for name in _PERCENTILES:
        figures += [
            Figure(f"Latency, {name}, idle", "ms", [r.idle[name] for r in rounds]),
            Figure(
                f"Latency, {name}, writing", "ms", [r.writing[name] for r in rounds]
            ),
        ]
    added = statistics.median(r.writing["p99"] - r.idle["p99"] for r in rounds)
    return Result(
        figures,
        [
            Target("Failed requests", "", sum(r.failed for r in rounds), 0),
            Target("Added to p99 by writing", "ms", added, _ALLOWANCE_MS),
        ],
    )


def _round(rig: Rig, cluster: Cluster, lease_name: str) -> _Round:
    flags = cluster.outdate_statuses()
    # While another holds the Lease, the same process serves but writes nothing.
    lease = [objects.held_lease(lease_name)]
    cluster.api.each(Connection.create, lease)
    with cluster.gunwale(rig, "--lease", lease_name, *flags) as proxy:
        for host in HOSTS:
            proxy.expect(200, host)
        with (
            cluster.api.watch(cluster.kind) as changes,
            cluster.api.watch("Lease") as leases,
            _apart_from_the_api(proxy) as cpus,
            _probed(rig, proxy, cpus) as requests,
        ):
            idle_from = time.monotonic()
            time.sleep(_IDLE_SECONDS)
            idle_until = time.monotonic()
            if lease[0]["spec"] not in [
                each["spec"] for each in cluster.api.all("Lease")
            ]:
                raise RunError("Gunwale took a Lease that another holds")
            cluster.api.each(Connection.delete, lease)
            next(each for each in leases if each["spec"] != lease[0]["spec"])
            elected, cpu_before = time.monotonic(), proxy.cpu_milliseconds()
            cluster.await_statuses(changes, flags)
            done, cpu_after = time.monotonic(), proxy.cpu_milliseconds()
    return _Round(
        done - elected,
        (cpu_after - cpu_before) / 1000,
        len(requests),
        sum(request.status != 200 for request in requests),
        _latencies(requests, idle_from, idle_until),
        _latencies(requests, elected, done),
    )


def _latencies(requests: list[_Request], start: float, end: float) -> dict[str, float]:
    # A slow response held up later requests. Their waits count too, or it would hide.
    waits = sorted(
        (request.seconds - held * probe.INTERVAL_SECONDS) * 1000
        for request in requests
        if request.sent + request.seconds >= start and request.sent <= end
        for held in range(math.ceil(request.seconds / probe.INTERVAL_SECONDS))
    )
    if not waits:
        raise RunError("the probe sent nothing for a whole period")
    return {n: waits[math.ceil(q * len(waits)) - 1] for n, q in _PERCENTILES.items()}


@contextmanager
def _probed(rig: Rig, proxy: Proxy, cpus: Cpus) -> Iterator[list[_Request]]:
    """The list is filled when the block ends."""
    requests: list[_Request] = []
    command = [sys.executable, "-m", probe.__name__, str(proxy.port)]
    output = rig.folder / "probe.out"
    with serve("the probe", command, cpus, rig.folder / "probe.log", output) as server:
        server.wait_until(lambda: output.stat().st_size > 0)
        yield requests
        server.child.terminate()
        proxy.when("the probe to end", lambda: server.child.poll() is not None)
        if server.child.returncode != 0:
            raise RunError(f"the probe exited with status {server.child.returncode}")
    for line in output.read_text().splitlines()[1:]:
        sent, seconds, status = line.split()
        requests.append(_Request(float(sent), float(seconds), int(status)))


@contextmanager
def _apart_from_the_api(proxy: Proxy) -> Iterator[Cpus]:
    """Yields the CPU for traffic. Unpinned, the API server's work would delay it."""
    everywhere, plan = all_cpus(), machine.divide_cpus()
    places = dict.fromkeys(
        [os.getpid(), *_on_cluster("kube-apiserver", "etcd")], plan.load
    )
    places |= dict.fromkeys([proxy.pid, *_on_cluster("nginx")], plan.proxy)
    try:
        for pid, cpus in places.items():
            _pin(pid, cpus)
        yield plan.proxy
    finally:
        for pid in places:
            _pin(pid, everywhere)


def _on_cluster(*programs: str) -> list[int]:
    """Their processes in this network namespace, which the run made for itself."""
    network = Path("/proc/self/ns/net").readlink()
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "ns/net").readlink() == network:
                found[int(process.name)] = (process / "comm").read_text().strip()
    if missing := set(programs) - set(found.values()):
        raise RunError(f"found no process of {', '.join(sorted(missing))} to pin")
    return [pid for pid, program in found.items() if program in programs]


def _pin(pid: int, cpus: Cpus) -> None:
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cpus)
