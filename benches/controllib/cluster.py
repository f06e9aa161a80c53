"""The cluster that rows share, as seen from inside its network."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from comparelib.errors import RunError

from . import objects, proxies
from .api import Api, Connection
from .figures import progress
from .objects import CLASS, Object
from .proxies import Proxy, Rig

INGRESSES = 5000
SERVICES = 1000
HOSTS = [objects.host(f"app-{index}") for index in range(INGRESSES)]

_ENDPOINTS = 3
# The API server refuses loopback endpoints. In the test cluster, these are local too.
_ADDRESSES = [f"10.244.1.{last}" for last in range(1, 17)]


@dataclass(frozen=True)
class Cluster:
    api: Api
    backend_port: int

    def endpoint_slice(self, service: int, generation: int = 0) -> Object:
        """Each generation replaces one endpoint of the last, as a rollout does."""
        places = range(service + generation, service + generation + _ENDPOINTS)
        addresses = [_ADDRESSES[place % len(_ADDRESSES)] for place in places]
        return objects.endpoint_slice(f"app-{service}", addresses, self.backend_port)

    @contextmanager
    def gunwale(self, rig: Rig, *flags: str, wait: bool = True) -> Iterator[Proxy]:
        """Yields when it has every route and, with `wait`, is idle."""
        with self._class("gunwale.dev/ingress"), proxies.gunwale(rig, *flags) as proxy:
            served = proxy.metric('gunwale_objects{verdict="served"}')
            if served < INGRESSES:
                raise RunError(f"Gunwale serves {served:.0f} of {INGRESSES} Ingresses")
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

    @contextmanager
    def _class(self, controller: str) -> Iterator[None]:
        """Hands the same Ingresses to each proxy in turn."""
        made = [objects.ingress_class(CLASS, controller)]
        self.api.each(Connection.create, made)
        yield
        self.api.each(Connection.delete, made)


@contextmanager
def populate(rig: Rig) -> Iterator[Cluster]:
    progress(f"creating {INGRESSES:,} Ingresses on {SERVICES:,} Services")
    with proxies.backend(rig, _ADDRESSES) as port:
        cluster = Cluster(Api(), port)
        made = [objects.service(f"app-{index}") for index in range(SERVICES)]
        made += [cluster.endpoint_slice(index) for index in range(SERVICES)]
        made += [
            objects.ingress(f"app-{index}", host, {"/": f"app-{index % SERVICES}"})
            for index, host in enumerate(HOSTS)
        ]
        cluster.api.each(Connection.create, made)
        yield cluster
