"""The Kubernetes objects that the rows are made of."""

import base64
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Object = dict[str, Any]

NAMESPACE = "default"
CLASS = "bench"
GATEWAY = "bench"
GATEWAY_API = "gateway.networking.k8s.io/v1"


def host(name: str) -> str:
    return f"{name}.bench.test"


def ingress_class(name: str, controller: str) -> Object:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": {"name": name},
        "spec": {"controller": controller},
    }


def ingress(name: str, hostname: str, routes: dict[str, str], **spec: object) -> Object:
    """`routes` leads from path prefixes to the names of Services."""
    paths = [
        {"path": path, "pathType": "Prefix", "backend": backend(service)}
        for path, service in routes.items()
    ]
    rules = [{"host": hostname, "http": {"paths": paths}}]
    spec = {"ingressClassName": CLASS, "rules": rules, **spec}
    return _object("networking.k8s.io/v1", "Ingress", name, spec=spec)


def gateway_class() -> Object:
    return {
        "apiVersion": GATEWAY_API,
        "kind": "GatewayClass",
        "metadata": {"name": CLASS},
        "spec": {"controllerName": "gunwale.dev/gateway"},
    }


def gateway() -> Object:
    listeners = [{"name": "http", "protocol": "HTTP", "port": 80}]
    spec = {"gatewayClassName": CLASS, "listeners": listeners}
    return _object(GATEWAY_API, "Gateway", GATEWAY, spec=spec)


def http_route(name: str, hostname: str, routes: dict[str, str]) -> Object:
    """The counterpart of `ingress`."""
    rules = [
        {
            "matches": [{"path": {"type": "PathPrefix", "value": path}}],
            "backendRefs": [{"name": service, "port": 80}],
        }
        for path, service in routes.items()
    ]
    spec = {"parentRefs": [{"name": GATEWAY}], "hostnames": [hostname], "rules": rules}
    return _object(GATEWAY_API, "HTTPRoute", name, spec=spec)


def held_lease(name: str) -> Object:
    spec = {"holderIdentity": "another-replica", "leaseDurationSeconds": 3600}
    return _object("coordination.k8s.io/v1", "Lease", name, spec=spec)


def backend(service: str) -> Object:
    return {"service": {"name": service, "port": {"number": 80}}}


def service(name: str, *other_ports: int) -> Object:
    ports = [{"name": "http", "port": 80}]
    ports += [{"name": f"port-{port}", "port": port} for port in other_ports]
    return _object("v1", "Service", name, spec={"ports": ports})


def endpoint_slice(name: str, addresses: Sequence[str], port: int) -> Object:
    made = _object(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        name,
        addressType="IPv4",
        ports=[{"name": "http", "port": port}],
        endpoints=[
            {"addresses": [address], "conditions": {"ready": True}}
            for address in addresses
        ],
    )
    made["metadata"]["labels"] = {"kubernetes.io/service-name": name}
    return made


def secret(name: str, kind: str, data: dict[str, bytes]) -> Object:
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return _object("v1", "Secret", name, type=kind, data=encoded)


def as_kubectl_applies(made: Object) -> Object:
    """With the whole object repeated in an annotation."""
    copy = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(made)}
    return {**made, "metadata": {**made["metadata"], "annotations": copy}}


def to_yaml(objects: Iterable[Object]) -> str:
    """In block style, as people write it."""
    return "".join(f"{line}\n" for each in objects for line in ("---", *_lines(each)))


def _lines(mapping: Object) -> Iterator[str]:
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {line}" for line in _lines(value))
        elif isinstance(value, list):
            yield f"{key}:"
            for item in value:
                first, *rest = _lines(item) if isinstance(item, dict) else [item]
                yield f"- {first}"
                yield from (f"  {line}" for line in rest)
        else:
            yield f"{key}: {json.dumps(value)}"


def _object(api_version: str, kind: str, name: str, **fields: object) -> Object:
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
