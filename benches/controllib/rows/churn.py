"""Endpoints and routes change under load."""

import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from comparelib import tools
from comparelib.errors import RunError
from comparelib.process import Command, serve

from .. import objects
from ..api import Connection
from ..cluster import Cluster
from ..figures import Figure, Result, Target, progress
from ..objects import Object
from ..proxies import LOOPBACK, Proxy, Rig, all_cpus

_HOST = objects.host("busy")
_SERVICES = 100
_SECONDS = 5
_ENDPOINT_CHANGES_PER_SECOND = 100
_ROUTE_CHANGES_PER_SECOND = 10
_ENDPOINT_WRITERS = 4
_CLIENTS = 20
_REQUESTS_PER_CLIENT_PER_SECOND = 250
_UPDATES = "gunwale_endpoint_updates_total"
_SWAPS = "gunwale_table_swaps_total"


@dataclass(frozen=True)
class _Spell:
    requests: int
    failed: int
    updates_per_second: float
    swaps: float


def measure(rig: Rig, cluster: Cluster) -> Result:
    busy = [_route(cluster, version) for version in range(_parts(cluster))]
    cluster.api.each(Connection.create, busy)
    alone, both = [], []
    with cluster.gunwale(rig) as proxy:
        for turn in range(rig.rounds):
            progress(f"churn: round {turn + 1} of {rig.rounds}")
            alone.append(_spell(rig, cluster, proxy, with_routes=False))
            both.append(_spell(rig, cluster, proxy, with_routes=True))
    cluster.api.each(Connection.delete, busy)

    if not all(spell.swaps for spell in both):
        raise RunError("changes to routes swapped no table")
    spells = alone + both
    rates = [spell.updates_per_second for spell in spells]
    if min(rates) < 0.9 * _ENDPOINT_CHANGES_PER_SECOND:
        raise RunError(f"only {min(rates):.0f} endpoint changes a second took effect")
    return Result(
        [
            Figure("Requests in a spell", "", [spell.requests for spell in spells]),
            Figure("Endpoint changes applied", "/s", rates),
            Figure(
                "Table swaps in a spell with route changes", "", [s.swaps for s in both]
            ),
        ],
        [
            Target("Failed requests", "", sum(spell.failed for spell in spells), 0),
            Target(
                "Table swaps for endpoints alone", "", sum(s.swaps for s in alone), 0
            ),
        ],
    )


def _spell(rig: Rig, cluster: Cluster, proxy: Proxy, *, with_routes: bool) -> _Spell:
    count = _SECONDS * _ENDPOINT_CHANGES_PER_SECOND
    # Generations count down to 0, so that every write differs from the one before.
    slices = [
        cluster.endpoint_slice(left % _SERVICES, left // _SERVICES)
        for left in reversed(range(count))
    ]
    shares = [slices[first::_ENDPOINT_WRITERS] for first in range(_ENDPOINT_WRITERS)]
    if with_routes:
        versions = reversed(range(_SECONDS * _ROUTE_CHANGES_PER_SECOND))
        shares.append([_route(cluster, version) for version in versions])

    # The load outlasts the writes by a second.
    requests = (_SECONDS + 1) * _CLIENTS * _REQUESTS_PER_CLIENT_PER_SECOND
    command: Command = [
        *(tools.find("h2load"), "--h1", f"--requests={requests}"),
        *(f"--clients={_CLIENTS}", f"--rps={_REQUESTS_PER_CLIENT_PER_SECOND}"),
        f"--connect-to={LOOPBACK}:{proxy.port}",
        *(f"http://{_HOST}/{path}" for path in range(_SERVICES)),
    ]
    log = rig.folder / "h2load.log"
    updates, swaps = proxy.metric(_UPDATES), proxy.metric(_SWAPS)
    with serve("h2load", command, all_cpus(), log) as load:
        start = time.perf_counter()
        with ThreadPoolExecutor(len(shares)) as pool:
            list(pool.map(partial(_write_evenly, cluster), shares))
        seconds = time.perf_counter() - start
        if load.child.poll() is not None:
            raise RunError("the load ended before the writes did")
        proxy.when("the load to end", lambda: load.child.poll() is not None)
        succeeded = re.search(
            r"(\d+) succeeded.*\nstatus codes: (\d+) 2xx", log.read_text()
        )
        if not succeeded:
            raise RunError("h2load printed no summary")
    return _Spell(
        requests,
        requests - min(map(int, succeeded.groups())),
        (proxy.metric(_UPDATES) - updates) / seconds,
        proxy.metric(_SWAPS) - swaps,
    )


def _write_evenly(cluster: Cluster, versions: list[Object]) -> None:
    start = time.perf_counter()
    with cluster.api.connect() as connection:
        for done, version in enumerate(versions, 1):
            due = start + _SECONDS * done / len(versions)
            time.sleep(max(0, due - time.perf_counter()))
            connection.replace(version)


def _parts(cluster: Cluster) -> int:
    """How many objects the paths take, leaving room in each for its version's."""
    return math.ceil(_SERVICES / (cluster.max_paths - 1)) if cluster.max_paths else 1


def _route(cluster: Cluster, version: int) -> Object:
    """Each version sends a part's paths to other Services, and has one of its own."""
    parts = _parts(cluster)
    paths = {
        f"/{path}": f"app-{(path + version) % _SERVICES}"
        for path in range(version % parts, _SERVICES, parts)
    }
    paths[f"/version-{version}"] = "app-0"
    return cluster.route(f"busy-{version % parts}", _HOST, paths)
