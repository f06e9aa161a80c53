"""A small client for the test cluster's API server."""

import http.client
import json
import ssl
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from comparelib.errors import RunError
from comparelib.process import output_of

from .objects import GATEWAY_API, NAMESPACE, Object

_COLLECTIONS = {
    "Ingress": f"/apis/networking.k8s.io/v1/namespaces/{NAMESPACE}/ingresses",
    "IngressClass": "/apis/networking.k8s.io/v1/ingressclasses",
    "GatewayClass": f"/apis/{GATEWAY_API}/gatewayclasses",
    "Gateway": f"/apis/{GATEWAY_API}/namespaces/{NAMESPACE}/gateways",
    "HTTPRoute": f"/apis/{GATEWAY_API}/namespaces/{NAMESPACE}/httproutes",
    "Lease": f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases",
    "EndpointSlice": f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices",
    "Service": f"/api/v1/namespaces/{NAMESPACE}/services",
    "Secret": f"/api/v1/namespaces/{NAMESPACE}/secrets",
}
_WRITERS = 8
_TIMEOUT_SECONDS = 60


class Connection:
    def __init__(self, link: http.client.HTTPSConnection) -> None:
        self._link = link

    def create(self, made: Object) -> None:
        self.send("POST", _COLLECTIONS[made["kind"]], made).read()

    def replace(self, made: Object) -> None:
        if made["apiVersion"] == GATEWAY_API:
            # A custom resource takes no PUT without a resourceVersion.
            self.send("PATCH", _path(made), {"spec": made["spec"]}).read()
        else:
            self.send("PUT", _path(made), made).read()

    def replace_status(self, made: Object) -> None:
        self.send("PUT", f"{_path(made)}/status", made).read()

    def delete(self, made: Object) -> None:
        self.send("DELETE", _path(made)).read()

    def send(
        self, method: str, path: str, body: Object | None = None
    ) -> http.client.HTTPResponse:
        # As bytes, the body leaves in one write with the head.
        content = json.dumps(body).encode() if body else None
        form = "merge-patch+json" if method == "PATCH" else "json"
        self._link.request(
            method, path, content, {"Content-Type": f"application/{form}"}
        )
        response = self._link.getresponse()
        if response.status >= 300:
            raise RunError(f"{method} {path}: {response.status} {response.read(300)!r}")
        return response


class Api:
    """Reads the kubeconfig that `cluster exec` provides."""

    def __init__(self) -> None:
        config = json.loads(output_of(["kubectl", "config", "view", "--output=json"]))
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._address = urlsplit(cluster["server"]).netloc
        self._tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self._tls.load_cert_chain(user["client-certificate"], user["client-key"])

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        link = http.client.HTTPSConnection(
            self._address, timeout=_TIMEOUT_SECONDS, context=self._tls
        )
        with closing(link):
            link.connect()
            yield Connection(link)

    def each(
        self, write: Callable[[Connection, Object], None], objects: Sequence[Object]
    ) -> None:
        """Makes the writes over several connections, in no particular order."""

        def write_share(first: int) -> None:
            with self.connect() as connection:
                for each in objects[first::_WRITERS]:
                    write(connection, each)

        with ThreadPoolExecutor(_WRITERS) as pool:
            list(pool.map(write_share, range(_WRITERS)))

    def all(self, kind: str) -> list[Object]:
        with self.connect() as connection:
            return list(json.load(connection.send("GET", _COLLECTIONS[kind]))["items"])

    @contextmanager
    def watch(self, kind: str) -> Iterator[Iterator[Object]]:
        """Each object that changes from now on."""
        collection = _COLLECTIONS[kind]
        with self.connect() as connection:
            page = json.load(connection.send("GET", f"{collection}?limit=1"))
            version = page["metadata"]["resourceVersion"]
            path = f"{collection}?watch=true&resourceVersion={version}"
            yield _changed(connection.send("GET", path))


def _changed(events: http.client.HTTPResponse) -> Iterator[Object]:
    for line in events:
        event = json.loads(line)
        if event["type"] == "ERROR":
            break
        yield event["object"]
    raise RunError("the API server ended a watch")


def _path(made: Object) -> str:
    return f"{_COLLECTIONS[made['kind']]}/{made['metadata']['name']}"
