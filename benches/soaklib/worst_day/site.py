"""The manifests of two tenants: `good`, whose pods fail, and `noisy`."""

import ipaddress
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from comparelib import tools
from comparelib.process import output_of

HTTP, ADMIN, POD_PORT = 8080, 9901, 8000
# The pods' addresses decide what happens to them.
HEALTHY = ["127.0.1.1", "127.0.1.2", "127.0.1.3"]
DROPPED = ["127.0.2.1", "127.0.2.2"]
FROZEN = "127.0.3.1"
THROTTLING = "127.0.4.1"
MOVING = ["127.0.5.1", "127.0.5.2"]
NOISY = "127.0.6.1"
UNREADING = "127.0.7.1"
PASSWORDS = [f"password-{number}" for number in range(700)]
TUNNEL_SERVICES = ["chat-1", "chat-2", "chat-3"]
QUIET_HOSTS = [f"quiet-{number}.test" for number in range(2000)]

_H2C = "kubernetes.io/h2c"
_Object = dict[str, object]


@dataclass(frozen=True)
class Service:
    pods: list[str]
    protocol: str = "http"
    # How long after its pods fail a request may still fail.
    detection_seconds: int = 0
    # The first pods are in the proxy's zone.
    near: int = 0


GOOD = {
    "steady": Service(HEALTHY),
    "private": Service(HEALTHY),
    "moving": Service(MOVING[:1]),
    "throttled": Service([THROTTLING, *HEALTHY]),
    "dropped": Service([DROPPED[0], *HEALTHY[:2]], detection_seconds=15),
    "dropped-h2c": Service([DROPPED[0], *HEALTHY[:2]], _H2C, detection_seconds=15),
    "frozen": Service([FROZEN, *HEALTHY[:2]], detection_seconds=15),
    "frozen-h2c": Service([FROZEN, *HEALTHY[:2]], _H2C, detection_seconds=15),
    "zone": Service([*DROPPED, *HEALTHY[:2]], detection_seconds=15, near=2),
}
_NOISY = {
    "files": Service([NOISY]),
    "files-h2c": Service([NOISY], _H2C),
    "private": Service([NOISY]),
    "uploads": Service([UNREADING]),
    **{name: Service([UNREADING]) for name in TUNNEL_SERVICES},
}


class Site:
    def __init__(self, folder: Path) -> None:
        self.manifests = folder / "manifests"
        self.manifests.mkdir()
        command = [str(tools.find("openssl")), "passwd", "-6", *PASSWORDS]
        hashes = enumerate(output_of(command, timeout=120).splitlines())
        users = "\n".join(f"user-{number}:{text}" for number, text in hashes)
        data = {"use-gzip": "true", "gzip-level": "6", "proxy-body-size": "0"}
        objects = [_object("ConfigMap", "edge", "settings", data=data)]
        for tenant, services in (("good", GOOD), ("noisy", _NOISY)):
            objects.append(
                _object("Secret", tenant, "users", stringData={"auth": users})
            )
            for name, service in services.items():
                auth = {"gunwale.dev/auth-secret": "users"} if name == "private" else {}
                host = f"{name}.{tenant}.test"
                objects.append(_ingress(tenant, host, name, ["/"], auth))
                if name != "moving":
                    objects += _service(tenant, name, service)
        objects += (_ingress("good", host, "steady", ["/"], {}) for host in QUIET_HOSTS)
        self._write("site", objects)
        self.move_to(MOVING[0])

    def move_to(self, pod: str) -> None:
        self._write("moving", _service("good", "moving", Service([pod])))

    def write_huge_objects(self, edit: int) -> None:
        """Each edit changes every path, so that nothing compiled can be reused."""
        first = ipaddress.IPv4Address("198.18.0.0")
        addresses = ",".join(str(first + 2 * number) for number in range(17_000))
        listed = {"gunwale.dev/allowlist-source-range": addresses}
        paths = [f"/{edit}/{number}" for number in range(11_000)]
        regexes = [f"/{edit}/{number}/[a-z]+/(\\d+)" for number in range(3000)]
        uses_regex = {"nginx.ingress.kubernetes.io/use-regex": "true"}
        objects = [
            _ingress("noisy", "paths.noisy.test", "files", paths, listed),
            _ingress("noisy", "regexes.noisy.test", "files", regexes, uses_regex),
        ]
        self._write("huge", objects)

    def _write(self, name: str, objects: list[_Object]) -> None:
        draft = self.manifests.with_name(f"{name}.draft")
        draft.write_text(json.dumps(objects))
        draft.replace(self.manifests / f"{name}.json")


def _object(kind: str, namespace: str, name: str, **fields: object) -> _Object:
    return {"kind": kind, "metadata": {"namespace": namespace, "name": name}, **fields}


def _ingress(
    namespace: str,
    host: str,
    service: str,
    paths: list[str],
    annotations: Mapping[str, str],
) -> _Object:
    backend = {"service": {"name": service, "port": {"number": 80}}}
    rules = [
        {"path": path, "pathType": "ImplementationSpecific", "backend": backend}
        for path in paths
    ]
    return {
        "kind": "Ingress",
        "metadata": {"namespace": namespace, "name": host, "annotations": annotations},
        "spec": {"rules": [{"host": host, "http": {"paths": rules}}]},
    }


def _service(namespace: str, name: str, service: Service) -> list[_Object]:
    labels = {"kubernetes.io/service-name": name}
    endpoint_slice: _Object = {
        "kind": "EndpointSlice",
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "addressType": "IPv4",
        "ports": [{"port": POD_PORT}],
        "endpoints": [
            {"addresses": [pod], "zone": "near" if index < service.near else "far"}
            for index, pod in enumerate(service.pods)
        ],
    }
    spec = {"ports": [{"port": 80, "appProtocol": service.protocol}]}
    return [_object("Service", namespace, name, spec=spec), endpoint_slice]
