"""Resident memory with every Ingress loaded and used."""

from dataclasses import dataclass, field

from ..cluster import HOSTS, INGRESSES, Cluster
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
    ours, theirs = _Readings("Gunwale"), _Readings("Traefik")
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
    readings = _Readings("Gunwale as leader")
    for turn in range(rig.rounds):
        progress(f"leader: round {turn + 1} of {rig.rounds}")
        # A new one each round, so that every status must be written again.
        address = f"round-{turn}.bench.test"
        with (
            cluster.api.watch_ingresses() as changes,
            cluster.gunwale(rig, "--publish-address", address, wait=False) as proxy,
        ):
            written: set[str] = set()
            while len(written) < INGRESSES:
                ingress = next(changes)
                if ingress["status"]["loadBalancer"] == {
                    "ingress": [{"hostname": address}]
                }:
                    written.add(ingress["metadata"]["name"])
            proxy.wait_until_idle()
            readings.take(proxy)
    return Result(readings.figures(), [readings.target()])
