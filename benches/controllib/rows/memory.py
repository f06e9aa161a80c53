"""Resident memory with every route loaded and used."""

from dataclasses import dataclass, field

from ..cluster import HOSTS, Cluster
from ..figures import Figure, Result, Target, progress
from ..proxies import Proxy, Rig

_PANEL = "Resident memory, every host used"
_LIMIT_MIB = 40


@dataclass
class _Readings:
    name: str
    loaded: list[float] = field(default_factory=list)
    used: list[float] = field(default_factory=list)
    peak: list[float] = field(default_factory=list)

    def take(self, proxy: Proxy) -> None:
        self.loaded.append(proxy.resident_mib())
        for host in HOSTS:
            proxy.expect(200, host)
        self.used.append(proxy.resident_mib())
        self.peak.append(proxy.peak_mib())

    def figures(self) -> list[Figure]:
        return [
            Figure(f"{self.name}, before any request", "MiB", self.loaded),
            Figure(self.name, "MiB", self.used, _PANEL),
            Figure(f"{self.name}, peak", "MiB", self.peak),
        ]

    def target(self) -> Target:
        return Target(f"{self.name}, highest", "MiB", max(self.used), _LIMIT_MIB)


def measure(rig: Rig, cluster: Cluster) -> Result:
    ours, theirs = _Readings(cluster.label("Gunwale")), _Readings("Traefik")
    for turn in range(rig.rounds):
        progress(f"memory: round {turn + 1} of {rig.rounds}")
        with cluster.gunwale(rig) as proxy:
            ours.take(proxy)
        if rig.traefik:
            with cluster.traefik(rig) as proxy:
                theirs.take(proxy)
    figures = ours.figures() + (theirs.figures() if rig.traefik else [])
    return Result(figures, [ours.target()])


def measure_leader(rig: Rig, cluster: Cluster) -> Result:
    readings = _Readings(cluster.label("Gunwale as leader"))
    for turn in range(rig.rounds):
        progress(f"leader: round {turn + 1} of {rig.rounds}")
        flags = cluster.outdate_statuses()
        with (
            cluster.api.watch(cluster.kind) as changes,
            cluster.gunwale(rig, *flags, wait=False) as proxy,
        ):
            cluster.await_statuses(changes, flags)
            proxy.wait_until_idle()
            readings.take(proxy)
    return Result(readings.figures(), [readings.target()])
