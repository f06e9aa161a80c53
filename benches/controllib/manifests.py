"""Gunwale on a folder of manifests: what it costs to start, and to take a change."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import objects, proxies
from .objects import Object
from .proxies import LOOPBACK, Rig

CHANGING_HOST = objects.host("changing")

_OBJECTS_PER_FILE = 100


@dataclass(frozen=True)
class Site:
    fixed: list[Object]
    changing: Callable[[int], list[Object]]
    """Each version of the one file that changes. It must route `version_path`."""


@dataclass
class Costs:
    start_ms: list[float] = field(default_factory=list)
    start_cpu_ms: list[float] = field(default_factory=list)
    resident_mib: list[float] = field(default_factory=list)
    peak_mib: list[float] = field(default_factory=list)
    change_cpu_ms: list[float] = field(default_factory=list)
    change_ms: list[float] = field(default_factory=list)


def version_path(version: int) -> str:
    return f"/version-{version}"


def services(count: int, port: int) -> Iterator[Object]:
    for index in range(count):
        yield objects.service(f"app-{index}")
        yield objects.endpoint_slice(f"app-{index}", [LOOPBACK], port)


def measure(rig: Rig, site: Site, changes_per_round: int) -> Costs:
    costs = Costs()
    with _folder(rig, site) as folder:
        for _ in range(rig.rounds):
            _round(rig, site, folder, changes_per_round, costs)
    return costs


def _round(rig: Rig, site: Site, folder: Path, changes: int, costs: Costs) -> None:
    def save(version: int) -> float:
        draft = rig.folder / "drafts" / "changing.yaml"
        draft.write_text(objects.to_yaml(site.changing(version)))
        saved = time.perf_counter()
        draft.replace(folder / draft.name)
        return saved

    save(0)
    start = time.perf_counter()
    with proxies.gunwale(rig, "--from", folder) as proxy:
        served = proxy.first_200(CHANGING_HOST, version_path(0))
        costs.start_ms.append((served - start) * 1000)
        proxy.wait_until_idle()
        costs.start_cpu_ms.append(proxy.cpu_milliseconds())
        costs.resident_mib.append(proxy.resident_mib())
        costs.peak_mib.append(proxy.peak_mib())

        # Asking costs the proxy CPU, so time and CPU are taken from different changes.
        for version in range(1, 2 * changes, 2):
            before = proxy.cpu_milliseconds()
            save(version)
            proxy.wait_until_idle()
            costs.change_cpu_ms.append(proxy.cpu_milliseconds() - before)
            proxy.expect(200, CHANGING_HOST, version_path(version))

            proxy.expect(404, CHANGING_HOST, version_path(version + 1))
            saved = save(version + 1)
            served = proxy.first_200(CHANGING_HOST, version_path(version + 1))
            costs.change_ms.append((served - saved) * 1000)
            proxy.wait_until_idle()


@contextmanager
def _folder(rig: Rig, site: Site) -> Iterator[Path]:
    folder = rig.folder / "manifests"
    folder.mkdir()
    (rig.folder / "drafts").mkdir(exist_ok=True)
    for first in range(0, len(site.fixed), _OBJECTS_PER_FILE):
        share = site.fixed[first : first + _OBJECTS_PER_FILE]
        (folder / f"{first}.yaml").write_text(objects.to_yaml(share))
    yield folder
    shutil.rmtree(folder)
