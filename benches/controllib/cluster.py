"""The cluster that rows share, as seen from inside its network."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import ClassVar

from comparelib.errors import RunError
from comparelib.process import output_of

from . import objects, proxies
from .api import Api, Connection
from .figures import progress
from .objects import CLASS, NAMESPACE, Object
from .proxies import Proxy, Rig

ROUTES = 5000
SERVICES = 1000
HOSTS = [objects.host(f"app-{index}") for index in range(ROUTES)]

_ENDPOINTS = 3
# The API server refuses loopback endpoints. In the test cluster, these are local too.
_ADDRESSES = [f"10.244.1.{last}" for last in range(1, 17)]
_OWN_SERVICE = "gunwale"
_GATEWAY_FLAGS = [
    "--gateway-api",
    f"--gateway-service={NAMESPACE}/{_OWN_SERVICE}",
    "--gateway-service-type=ClusterIP",
]
_LEADERS = itertools.count()


@dataclass(frozen=True)
class Cluster:
    api: Api
    backend_port: int
    kind: ClassVar[str] = "Ingress"
    max_paths: ClassVar[int | None] = None
    """In one object, where the API has a limit."""

    def label(self, name: str) -> str:
        return name

    def route(self, name: str, host: str, paths: dict[str, str]) -> Object:
        return objects.ingress(name, host, paths)

    def outdate_statuses(self) -> list[str]:
        """Returns the flags for a leader that will have every status to write."""
        return _as_leader()

    def has_status(self, route: Object, flags: list[str]) -> bool:
        entries = route["status"]["loadBalancer"].get("ingress")
        return bool(entries == [{"hostname": flags[-1]}])

    def await_statuses(self, changes: Iterator[Object], flags: list[str]) -> None:
        """Reads a watch until the leader with these flags has written every status."""
        written: set[str] = set()
        while len(written) < ROUTES:
            if self.has_status(route := next(changes), flags):
                written.add(route["metadata"]["name"])

    def endpoint_slice(self, service: int, generation: int = 0) -> Object:
        """Each generation replaces one endpoint of the last, as a rollout does."""
        places = range(service + generation, service + generation + _ENDPOINTS)
        addresses = [_ADDRESSES[place % len(_ADDRESSES)] for place in places]
        return objects.endpoint_slice(f"app-{service}", addresses, self.backend_port)

    @contextmanager
    def gunwale(self, rig: Rig, *flags: str, wait: bool = True) -> Iterator[Proxy]:
        """Yields when it has every route and, with `wait`, is idle."""
        with self._class("gunwale.dev/ingress"), self._start(rig, *flags) as proxy:
            served = proxy.metric('gunwale_objects{verdict="served"}')
            if served < ROUTES:
                raise RunError(f"Gunwale serves {served:.0f} of {ROUTES} routes")
            if wait:
                proxy.wait_until_idle()
            yield proxy

    @contextmanager
    def traefik(self, rig: Rig) -> Iterator[Proxy]:
        """Yields when it has every route and is idle."""
        assert rig.traefik
        controller = "traefik.io/ingress-controller"
        with self._class(controller), proxies.traefik(rig, rig.traefik) as proxy:
            proxy.first_200(HOSTS[-1])
            proxy.wait_until_idle()
            yield proxy

    def _start(self, rig: Rig, *flags: str) -> AbstractContextManager[Proxy]:
        return proxies.gunwale(rig, *flags)

    @contextmanager
    def _class(self, controller: str) -> Iterator[None]:
        """Hands the same Ingresses to each proxy in turn."""
        made = [objects.ingress_class(CLASS, controller)]
        self.api.each(Connection.create, made)
        yield
        self.api.each(Connection.delete, made)


@dataclass(frozen=True)
class GatewayCluster(Cluster):
    """Has HTTPRoutes on one Gateway in place of the Ingresses."""

    gateway_port: int
    kind = "HTTPRoute"
    max_paths = 16

    def label(self, name: str) -> str:
        return f"{name}, HTTPRoutes"

    def route(self, name: str, host: str, paths: dict[str, str]) -> Object:
        return objects.http_route(name, host, paths)

    def outdate_statuses(self) -> list[str]:
        written = [route for route in self.api.all(self.kind) if _parents(route)]
        cleared: list[Object] = [
            {**route, "status": {"parents": []}} for route in written
        ]
        self.api.each(Connection.replace_status, cleared)
        return _as_leader()

    def has_status(self, route: Object, flags: list[str]) -> bool:
        conditions = [each for entry in _parents(route) for each in entry["conditions"]]
        met = {each["type"] for each in conditions if each["status"] == "True"}
        return met >= {"Accepted", "ResolvedRefs"}

    def _start(self, rig: Rig, *flags: str) -> AbstractContextManager[Proxy]:
        port = self.gateway_port
        return proxies.gunwale(rig, *_GATEWAY_FLAGS, *flags, gateway_port=port)


@contextmanager
def populate(rig: Rig, kind: str) -> Iterator[Cluster]:
    progress(f"creating {ROUTES:,} {kind} objects on {SERVICES:,} Services")
    with proxies.backend(rig, _ADDRESSES) as port:
        api = Api()
        cluster = Cluster(api, port)
        if kind == GatewayCluster.kind:
            cluster = GatewayCluster(api, port, _open_gateway(rig, api))
        made = [objects.service(f"app-{index}") for index in range(SERVICES)]
        made += [cluster.endpoint_slice(index) for index in range(SERVICES)]
        made += [
            cluster.route(f"app-{index}", host, {"/": f"app-{index % SERVICES}"})
            for index, host in enumerate(HOSTS)
        ]
        api.each(Connection.create, made)
        yield cluster


def _open_gateway(rig: Rig, api: Api) -> int:
    """Has a leader make the Gateway's Service. Returns the port that replicas bind."""
    assert rig.gateway_crds
    output_of(["kubectl", "create", "--filename", rig.gateway_crds], timeout=120)
    output_of(["kubectl", "wait", "--for=condition=Established", "crd", "--all"])
    pattern = objects.service(_OWN_SERVICE)
    pattern["spec"]["selector"] = {"app": _OWN_SERVICE}
    api.each(Connection.create, [pattern, objects.gateway_class(), objects.gateway()])

    def ports() -> list[int]:
        return [
            service["spec"]["ports"][0]["targetPort"]
            for service in api.all("Service")
            if "gunwale.dev/front-of" in service["metadata"].get("labels", {})
        ]

    with proxies.gunwale(rig, *_GATEWAY_FLAGS, *_as_leader()) as proxy:
        proxy.when("the Gateway's Service", lambda: bool(ports()))
        proxy.wait_until_idle()
    return ports()[0]


def _as_leader() -> list[str]:
    return ["--publish-address", f"leader-{next(_LEADERS)}.bench.test"]


def _parents(route: Object) -> list[Object]:
    return list(route.get("status", {}).get("parents", []))
