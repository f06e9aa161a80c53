"""50,000 Ingresses from files, against 5,000."""

from .. import manifests, objects, proxies
from ..figures import Figure, Result, Target, progress
from ..manifests import CHANGING_HOST, Site, version_path
from ..objects import Object
from ..proxies import LOOPBACK, Rig

_INGRESSES_PER_SERVICE = 5
_CHANGES_PER_ROUND = 7


def measure(rig: Rig) -> Result:
    costs = []
    with proxies.backend(rig, [LOOPBACK]) as port:
        for size in (5000, 50_000):
            progress(f"files: {size:,} Ingresses")
            costs.append(manifests.measure(rig, _site(size, port), _CHANGES_PER_ROUND))
    few, many = costs

    result = Result([], [])
    for what, unit, of_few, of_many, limit in [
        ("Start-up", "ms", few.start_ms, many.start_ms, 12),
        ("Resident memory", "MiB", few.resident_mib, many.resident_mib, 12),
        ("Peak memory", "MiB", few.peak_mib, many.peak_mib, None),
        ("CPU for a change", "ms", few.change_cpu_ms, many.change_cpu_ms, 1.5),
        ("Save to first 200", "ms", few.change_ms, many.change_ms, None),
    ]:
        panel = f"{what}, from files" if limit else None
        small = Figure(f"{what}, 5,000", unit, of_few, panel)
        large = Figure(f"{what}, 50,000", unit, of_many, panel)
        result.figures.extend([small, large])
        if limit:
            ratio = large.median / small.median
            result.targets.append(
                Target(f"{what}, 50,000 over 5,000", "x", ratio, limit)
            )
    return result


def _site(size: int, port: int) -> Site:
    services = size // _INGRESSES_PER_SERVICE
    ingresses = (
        objects.ingress(
            f"app-{i}", objects.host(f"app-{i}"), {"/": f"app-{i % services}"}
        )
        for i in range(size - 1)
    )

    def changing(version: int) -> list[Object]:
        return [
            objects.ingress("changing", CHANGING_HOST, {version_path(version): "app-0"})
        ]

    return Site([*manifests.services(services, port), *ingresses], changing)
