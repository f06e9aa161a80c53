"""Memory with and without Secrets that nothing refers to."""

import random

from .. import objects
from ..api import Connection
from ..cluster import Cluster
from ..figures import Figure, Result, Target, progress
from ..objects import Object
from ..proxies import Rig

_PANEL = "Gunwale's peak memory and 300 MiB of unused Secrets"
_KIB = 1024
# What the allocator's own variation and the buffers of a list may add.
_ALLOWANCE_MIB = 10


def measure(rig: Rig, cluster: Cluster) -> Result:
    progress("secrets: without them")
    without, peak_without = _restarts(rig, cluster)

    progress("secrets: creating them")
    secrets = _secrets()
    with cluster.gunwale(rig) as proxy:
        cluster.api.each(Connection.create, secrets)
        proxy.wait_until_idle()
        watched, peak_watched = [proxy.resident_mib()], [proxy.peak_mib()]

    progress("secrets: with them")
    listed, peak_listed = _restarts(rig, cluster)
    cluster.api.each(Connection.delete, secrets)

    base = Figure("Without them, resident", "MiB", without)
    growth = max(watched + listed) - base.median
    return Result(
        [
            base,
            Figure("Created while it runs, resident", "MiB", watched),
            Figure("There when it starts, resident", "MiB", listed),
            Figure("Without them", "MiB", peak_without, _PANEL),
            Figure("Created while it runs", "MiB", peak_watched, _PANEL),
            Figure("There when it starts", "MiB", peak_listed, _PANEL),
        ],
        [Target("Resident memory added, highest", "MiB", growth, _ALLOWANCE_MIB)],
    )


def _restarts(rig: Rig, cluster: Cluster) -> tuple[list[float], list[float]]:
    resident, peak = [], []
    for _ in range(rig.rounds):
        with cluster.gunwale(rig) as proxy:
            resident.append(proxy.resident_mib())
            peak.append(proxy.peak_mib())
    return resident, peak


def _secrets() -> list[Object]:
    noise = random.Random(0).randbytes(512 * _KIB)
    helm = [
        objects.secret(f"release-{index}", "helm.sh/release.v1", {"release": noise})
        for index in range(300)
    ]
    opaque = [
        objects.secret(f"opaque-{index}", "Opaque", {"data": noise})
        for index in range(250)
    ]
    # Even a watch of metadata alone is sent the copy in their annotation.
    applied = [
        objects.secret(f"applied-{index}", "Opaque", {"data": noise[: 128 * _KIB]})
        for index in range(200)
    ]
    return helm + opaque + [objects.as_kubectl_applies(each) for each in applied]
