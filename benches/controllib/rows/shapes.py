"""Lopsided configurations at two sizes, to show that no cost is quadratic."""

from collections.abc import Callable

from comparelib import tools
from comparelib.process import output_of

from .. import manifests, objects, proxies
from ..figures import Figure, Result, Target, progress
from ..manifests import CHANGING_HOST, Site, version_path
from ..objects import Object
from ..proxies import LOOPBACK, Rig

_SIZES = (1000, 10_000)
# For ten times the size. A sort gives 13, and a quadratic cost 100.
_MAX_GROWTH = 25
_CHANGES_PER_ROUND = 1


def measure(rig: Rig) -> Result:
    result = Result([], [])
    with proxies.backend(rig, [LOOPBACK]) as port:
        shapes = _Shapes(port, [_pair(rig), _pair(rig)])
        sites: dict[str, Callable[[int], Site]] = {
            "Paths in one Ingress": shapes.one_ingress,
            "Ingresses on one host": shapes.one_host,
            "Ingresses on one path": shapes.one_path,
            "Ingresses on one Service": shapes.one_service,
            "Ingresses on one Secret": shapes.one_secret,
            "Hosts and tls entries in one Ingress": shapes.tls_entries,
        }
        for name, site in sites.items():
            progress(f"shapes: {name}")
            few, many = (
                manifests.measure(rig, site(n), _CHANGES_PER_ROUND) for n in _SIZES
            )
            for what, of_few, of_many in [
                ("CPU to start", few.start_cpu_ms, many.start_cpu_ms),
                ("CPU for a change", few.change_cpu_ms, many.change_cpu_ms),
            ]:
                small = Figure(f"1,000 {name}: {what}", "ms", of_few)
                large = Figure(f"10,000 {name}: {what}", "ms", of_many)
                growth = large.median / small.median
                result.figures.extend([small, large])
                result.targets.append(
                    Target(f"{name}: {what}", "x", growth, _MAX_GROWTH)
                )
    return result


class _Shapes:
    """In each, the change is to the thing that is shared."""

    def __init__(self, port: int, pairs: list[dict[str, bytes]]) -> None:
        self._service, self._slice = manifests.services(1, port)
        self._backend = [self._service, self._slice]
        self._pairs = pairs

    def one_ingress(self, size: int) -> Site:
        routes = {f"/{index}": "app-0" for index in range(size)}
        return Site(self._backend, lambda version: [_changing(version, routes)])

    def one_host(self, size: int) -> Site:
        ingresses = [
            objects.ingress(f"app-{index}", CHANGING_HOST, {f"/{index}": "app-0"})
            for index in range(size)
        ]
        return Site(self._backend + ingresses, lambda version: [_changing(version)])

    def one_path(self, size: int) -> Site:
        ingresses = [
            objects.ingress(f"app-{index}", CHANGING_HOST, {"/same": "app-0"})
            for index in range(size)
        ]
        return Site(self._backend + ingresses, lambda version: [_changing(version)])

    def one_service(self, size: int) -> Site:
        return Site(
            [self._slice, *(_on_own_host(index) for index in range(size))],
            lambda version: [
                objects.service("app-0", 81 + version),
                _changing(version),
            ],
        )

    def one_secret(self, size: int) -> Site:
        ingresses = [
            _on_own_host(
                i, tls=[{"hosts": [objects.host(f"app-{i}")], "secretName": "tls"}]
            )
            for i in range(size)
        ]
        return Site(
            self._backend + ingresses,
            lambda version: [self._secret(version), _changing(version)],
        )

    def tls_entries(self, size: int) -> Site:
        """An entry without hosts is for all of its Ingress's."""
        rules = [_on_own_host(index)["spec"]["rules"][0] for index in range(size)]
        tls = [{"secretName": "tls"}] * size
        return Site(
            [*self._backend, _on_own_host(0, rules=rules, tls=tls)],
            lambda version: [self._secret(version), _changing(version)],
        )

    def _secret(self, version: int) -> Object:
        return objects.secret("tls", "kubernetes.io/tls", self._pairs[version % 2])


def _changing(version: int, others: dict[str, str] | None = None) -> Object:
    routes = {version_path(version): "app-0", **(others or {})}
    return objects.ingress("changing", CHANGING_HOST, routes)


def _on_own_host(index: int, **spec: object) -> Object:
    name = f"app-{index}"
    return objects.ingress(name, objects.host(name), {"/": "app-0"}, **spec)


def _pair(rig: Rig) -> dict[str, bytes]:
    certificate, key = rig.folder / "tls.crt", rig.folder / "tls.key"
    output_of(
        [
            *(tools.find("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=bench"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-addext", f"subjectAltName=DNS:{objects.host('*')}"),
            *("-out", certificate, "-keyout", key),
        ]
    )
    return {file.name: file.read_bytes() for file in (certificate, key)}
