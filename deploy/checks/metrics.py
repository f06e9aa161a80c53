"""Checks the dashboard and the alerts against a Prometheus that scrapes a running proxy.

Takes the proxy's binary. Needs prometheus, promtool and openssl on PATH.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlencode

HERE = Path(__file__).resolve().parent
FILES = HERE.parent / "chart" / "files"
PATIENCE_SECONDS = 60
# What Grafana would fill in.
VARIABLES = {
    "job": "gunwale",
    "namespace": "default",
    "name": "shop",
    "__rate_interval": "1m",
}

GROUPING = re.compile(r"\b(?:by|without|on|ignoring)\s*\(([^)]*)\)")
# A name that is not a function's, with its matchers.
SELECTOR = re.compile(r"\b([a-zA-Z_][\w:]*)\b(?!\s*\()(\{[^}]*\})?")
OPERATORS = {"and", "or", "unless", "bool", "offset"}


@dataclass(frozen=True)
class Query:
    owner: str
    expression: str
    # The labels that its legend or annotations print.
    shown: list[str]
    must_have_data: bool


class Backend(BaseHTTPRequestHandler):
    """Stands in for both a pod and a collector of spans."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


@dataclass(frozen=True)
class Prometheus:
    port: int

    def ask(self, path: str, parameters: dict[str, str]) -> Any:
        reply = json.loads(get(self.port, f"/api/v1/{path}?{urlencode(parameters)}"))
        if reply["status"] != "success":
            raise ValueError(reply["error"])
        return reply["data"]

    def evaluate(self, expression: str) -> Any:
        return self.ask("query", {"query": expression})["result"]

    def labels(self, selector: str) -> set[str]:
        series = self.ask("series", {"match[]": selector})
        return {label for labels in series for label in labels}


def get(port: int, path: str) -> str:
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", path, headers={"Host": "shop.test"})
        return connection.getresponse().read().decode()
    finally:
        connection.close()


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        address = ("127.0.0.1", 0)
        held = [
            stack.enter_context(socket.create_server(address)) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in held]


def wait_for(what: str, has_happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError, ValueError):
            if has_happened():
                return
        time.sleep(0.1)
    sys.exit(f"timed out waiting for {what}")


@contextmanager
def running(command: list[str], environment: dict[str, str]) -> Iterator[None]:
    """The caller's GUNWALE_* and OTEL_* variables are left out."""
    environment = {"PATH": os.environ["PATH"], **environment}
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield
        finally:
            process.kill()


def write_routes(work: Path, backend: int, closed: int) -> Path:
    key = work / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    request += " -subj /CN=shop.test -addext subjectAltName=DNS:shop.test -keyout"
    made = subprocess.run([*request.split(), key], check=True, capture_output=True)
    manifests = Template((HERE / "routes.yaml").read_text()).safe_substitute(
        CERTIFICATE=json.dumps(made.stdout.decode()),
        KEY=json.dumps(key.read_text()),
        PORT=backend,
        CLOSED_PORT=closed,
    )
    path = work / "routes.yaml"
    path.write_text(manifests)
    return path


def write_prometheus_config(work: Path, admin: int) -> Path:
    target = {"targets": [f"127.0.0.1:{admin}"]}
    config = {
        "global": {"scrape_interval": "200ms"},
        "rule_files": [str(FILES / "alerts.yaml")],
        "scrape_configs": [{"job_name": "gunwale", "static_configs": [target]}],
    }
    path = work / "prometheus.yaml"
    path.write_text(json.dumps(config))
    return path


def dashboard_queries() -> Iterator[Query]:
    dashboard = json.loads((FILES / "dashboard.json").read_text())
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            match = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"])
            if not match:
                sys.exit(f"cannot check the variable {variable['name']}")
            expression = Template(match[1]).substitute(VARIABLES)
            yield Query(f"variable {variable['name']}", expression, [match[2]], True)
    # A collapsed row holds its panels.
    for outer in dashboard["panels"]:
        for panel in outer.get("panels", []) if outer["type"] == "row" else [outer]:
            for target in panel["targets"]:
                expression = Template(target["expr"]).substitute(VARIABLES)
                shown = re.findall(r"{{\s*(\w+)", target.get("legendFormat", ""))
                yield Query(f"panel {panel['title']!r}", expression, shown, True)


def alert_queries(prometheus: Prometheus) -> Iterator[Query]:
    tests = (HERE / "alerts.yaml").read_text()
    for group in prometheus.ask("rules", {})["groups"]:
        for rule in group["rules"]:
            if not re.search(rf"alertname: {rule['name']}\b", tests):
                sys.exit(f"{rule['name']} has no test in {HERE / 'alerts.yaml'}")
            text = " ".join(rule["annotations"].values())
            shown = re.findall(r"\$labels\.(\w+)", text)
            yield Query(f"alert {rule['name']}", rule["query"], shown, False)


def problems(prometheus: Prometheus, query: Query) -> Iterator[str]:
    try:
        result = prometheus.evaluate(query.expression)
    except ValueError as error:
        yield str(error)
        return
    if query.must_have_data and not result:
        yield f"no data from {query.expression}"

    groupings = [set(re.findall(r"\w+", g)) for g in GROUPING.findall(query.expression)]
    for grouping in groupings:
        for label in set(query.shown) - grouping:
            yield f"the label {label} is shown, but summed away"
    for label in query.shown:
        if any(label not in series["metric"] for series in result):
            yield f"the result lacks the label {label}"

    for name, matchers in SELECTOR.findall(GROUPING.sub("", query.expression)):
        if name in OPERATORS:
            continue
        labels = prometheus.labels(name + matchers)
        if not labels:
            yield f"no series matches {name}{matchers}"
            continue
        matched = re.findall(r'(\w+)\s*[=!~]+\s*"', matchers)
        for label in set().union(matched, query.shown, *groupings) - labels:
            yield f"{name} has no label {label}"


def check(binary: str, work: Path, stack: ExitStack) -> list[str]:
    backend = ThreadingHTTPServer(("127.0.0.1", 0), Backend)
    threading.Thread(target=backend.serve_forever, daemon=True).start()
    # This socket refuses connections. The store's metrics exist all the same.
    store = stack.enter_context(socket.socket())
    store.bind(("127.0.0.1", 0))
    closed = store.getsockname()[1]
    http, admin, web = free_ports(3)
    proxy = [
        binary,
        "ingress",
        f"--from={write_routes(work, backend.server_port, closed)}",
        f"--http=127.0.0.1:{http}",
        "--https=127.0.0.1:0",
        f"--admin=127.0.0.1:{admin}",
        f"--rate-limit-store=redis://127.0.0.1:{closed}",
        "--zone-aware",
        "--zone=a",
        "--access-log=off",
        "--log-level=warn",
    ]
    collector = f"http://127.0.0.1:{backend.server_port}"
    stack.enter_context(running(proxy, {"OTEL_EXPORTER_OTLP_ENDPOINT": collector}))
    server = [
        "prometheus",
        f"--config.file={write_prometheus_config(work, admin)}",
        f"--storage.tsdb.path={work / 'data'}",
        f"--web.listen-address=127.0.0.1:{web}",
        "--log.level=warn",
    ]
    stack.enter_context(running(server, {}))
    prometheus = Prometheus(web)

    def has_rates() -> object:
        for path in ("/", "/empty", "/closed"):
            get(http, path)
        return prometheus.evaluate("count(rate(gunwale_requests_total[1m]) > 0) == 3")

    wait_for("Prometheus to see requests", has_rates)
    page = get(admin, "/metrics")
    lint = subprocess.run(
        ["promtool", "check", "metrics"], input=page.encode(), check=False
    )
    found = ["promtool refuses /metrics"] if lint.returncode else []

    for queries in (list(dashboard_queries()), list(alert_queries(prometheus))):
        if not queries:
            found.append("the dashboard or the alerts have no queries")
        for query in queries:
            found += [f"{query.owner}: {text}" for text in problems(prometheus, query)]
    return found


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: metrics.py BINARY")
    with tempfile.TemporaryDirectory() as work, ExitStack() as stack:
        found = check(sys.argv[1], Path(work), stack)
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
