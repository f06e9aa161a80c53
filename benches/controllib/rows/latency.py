"""From the write of a new route to the first 200 on its host."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from comparelib.errors import RunError

from .. import objects
from ..api import Connection
from ..cluster import Cluster
from ..figures import Figure, Result, Target, progress
from ..objects import Object
from ..proxies import Proxy, Rig

_PANEL = "From sending a write to the first 200"
_WRITES_PER_ROUND = 30
_TRAEFIK_WRITES_PER_ROUND = 4
_PAUSE_SECONDS = 0.1
# What polling, and the drift of the machine between two clusters, may add.
_ALLOWANCE_MS = 0.5


@dataclass
class _Times:
    """In milliseconds."""

    from_send: list[float] = field(default_factory=list)
    from_response: list[float] = field(default_factory=list)

    def add(self, sent: float, responded: float, seen: float) -> None:
        self.from_send.append((seen - sent) * 1000)
        self.from_response.append((seen - responded) * 1000)


def measure(rig: Rig, cluster: Cluster) -> Result:
    floor, ours, theirs = _Times(), _Times(), _Times()
    for turn in range(rig.rounds):
        progress(f"latency: round {turn + 1} of {rig.rounds}")
        _time_watch(cluster, floor)
        with cluster.gunwale(rig) as proxy:
            _time_proxy(cluster, proxy, _WRITES_PER_ROUND, ours)
        _remove(cluster, _WRITES_PER_ROUND)
        if rig.traefik:
            with cluster.traefik(rig) as proxy:
                _time_proxy(cluster, proxy, _TRAEFIK_WRITES_PER_ROUND, theirs)
            _remove(cluster, _TRAEFIK_WRITES_PER_ROUND)

    all_times = {"A bare watch (the floor)": floor, "Gunwale": ours, "Traefik": theirs}
    timed = {name: times for name, times in all_times.items() if times.from_send}
    from_send = [
        Figure(cluster.label(name), "ms", times.from_send, _PANEL)
        for name, times in timed.items()
    ]
    from_response = [
        Figure(f"{name}, from the write's response", "ms", times.from_response)
        for name, times in timed.items()
    ]
    targets = []
    if rig.traefik:
        share = 100 * from_send[1].median / from_send[2].median
        targets.append(Target("Gunwale's share of Traefik's time", "%", share, 1))
    # The API server takes longer over a custom resource, which is not the proxy's doing.
    base = statistics.median(floor.from_response)
    own = Figure(
        "Gunwale, after the floor", "ms", [t - base for t in ours.from_response]
    )
    return Result([*from_send, *from_response, own], targets)


def compared(routes: Result, ingresses: Result) -> Result:
    more = routes.figures[-1].median - ingresses.figures[-1].median
    target = Target("After the floor, more than for Ingress", "ms", more, _ALLOWANCE_MS)
    return Result(routes.figures, [*routes.targets, target])


def _time_watch(cluster: Cluster, times: _Times) -> None:
    def arrival(changes: Iterator[Object], name: str) -> float:
        if next(changes)["metadata"]["name"] != name:
            raise RunError("something else is writing routes")
        return time.perf_counter()

    with (
        ThreadPoolExecutor(1) as pool,
        cluster.api.watch(cluster.kind) as changes,
        cluster.api.connect() as connection,
    ):
        for index in range(_WRITES_PER_ROUND):
            time.sleep(_PAUSE_SECONDS)
            write = pool.submit(_write, connection, _route(cluster, index))
            seen = arrival(changes, f"new-{index}")
            times.add(*write.result(), seen)
    _remove(cluster, _WRITES_PER_ROUND)


def _time_proxy(cluster: Cluster, proxy: Proxy, writes: int, times: _Times) -> None:
    with ThreadPoolExecutor(1) as pool, cluster.api.connect() as connection:
        for index in range(writes):
            host = objects.host(f"new-{index}")
            proxy.expect(404, host)
            proxy.wait_until_idle()
            write = pool.submit(_write, connection, _route(cluster, index))
            try:
                seen = proxy.first_200(host)
            finally:
                # If the write failed, that is the error to report.
                sent, responded = write.result()
            times.add(sent, responded, seen)


def _write(connection: Connection, route: Object) -> tuple[float, float]:
    sent = time.perf_counter()
    connection.create(route)
    return sent, time.perf_counter()


def _remove(cluster: Cluster, count: int) -> None:
    made = [_route(cluster, index) for index in range(count)]
    cluster.api.each(Connection.delete, made)


def _route(cluster: Cluster, index: int) -> Object:
    name = f"new-{index}"
    return cluster.route(name, objects.host(name), {"/": f"app-{index}"})
