"""Manifests that never stop changing, and always serve the site."""

import json
from pathlib import Path

from comparelib.site import HOST, LOOPBACK, Certificate

# Each has a Service of that name and protocol.
PREFIXES = ["http", "h2c"]
_APP_PROTOCOLS = {"http": "http", "h2c": "kubernetes.io/h2c"}
_CERTIFICATES = 4
_TENANTS = 20
_Object = dict[str, object]


class Churn:
    """Tenants get names never used before, so that whatever is kept by name grows."""

    def __init__(self, folder: Path, pods: list[int]) -> None:
        self.manifests = folder / "manifests"
        self.manifests.mkdir()
        self.trust = folder / "trust.pem"
        self._pods = pods
        self._pairs = []
        for _ in range(_CERTIFICATES):
            made = Certificate.generate(folder)
            self._pairs.append((made.chain.read_text(), made.key.read_text()))
        self.trust.write_text("".join(chain for chain, _ in self._pairs))
        self._step = 0
        self._generation = 0
        self._write()

    def newest_tenant(self) -> str:
        return f"tenant-{self._generation + _TENANTS - 1}.test"

    def change_site(self) -> None:
        """Moves the site's routes and endpoints, and rotates its certificate."""
        self._step += 1
        self._write()

    def replace_tenants(self) -> None:
        self._generation += _TENANTS // 2
        self._write()

    def _write(self) -> None:
        chain, key = self._pairs[self._step % _CERTIFICATES]
        routes = {f"/{name}": name for name in PREFIXES}
        routes[f"/step-{self._step}"] = PREFIXES[0]
        objects = [
            _object("Secret", "site", stringData={"tls.crt": chain, "tls.key": key}),
            _ingress("site", HOST, routes),
        ]
        pods = [self._pods[(self._step + n) % len(self._pods)] for n in range(3)]
        for name in PREFIXES:
            objects += _service(name, _APP_PROTOCOLS[name], pods)
        for number in range(self._generation, self._generation + _TENANTS):
            name = f"tenant-{number}"
            objects.append(_ingress(name, f"{name}.test", {"/": name}))
            objects += _service(name, "http", self._pods[:1])
        draft = self.manifests.with_name("draft")
        draft.write_text(json.dumps(objects))
        draft.replace(self.manifests / "all.json")


def _object(kind: str, name: str, **fields: object) -> _Object:
    return {"kind": kind, "metadata": {"name": name}, **fields}


def _ingress(name: str, host: str, services: dict[str, str]) -> _Object:
    paths = [
        {
            "path": path,
            "pathType": "Prefix",
            "backend": {"service": {"name": service, "port": {"number": 80}}},
        }
        for path, service in services.items()
    ]
    spec: _Object = {"rules": [{"host": host, "http": {"paths": paths}}]}
    if host == HOST:
        spec["tls"] = [{"hosts": [host], "secretName": name}]
    return _object("Ingress", name, spec=spec)


def _service(name: str, protocol: str, pods: list[int]) -> list[_Object]:
    labels = {"kubernetes.io/service-name": name}
    slices: list[_Object] = [
        {
            "kind": "EndpointSlice",
            "metadata": {"name": f"{name}-{index}", "labels": labels},
            "addressType": "IPv4",
            "ports": [{"port": port}],
            "endpoints": [{"addresses": [LOOPBACK]}],
        }
        for index, port in enumerate(pods)
    ]
    spec = {"ports": [{"port": 80, "appProtocol": protocol}]}
    return [_object("Service", name, spec=spec), *slices]
