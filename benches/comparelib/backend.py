"""The server behind every proxy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import loopback, site, templates, tools
from .process import Cpus, serve
from .proxies.nginx import nginx_command
from .scenarios import MIB, Protocol, Scenario


@dataclass(frozen=True)
class Backend:
    nginx: Path
    cpus: Cpus

    def version(self) -> str:
        return f"nginx {tools.version(self.nginx, '-v')}"

    @contextmanager
    def serve(self, scenario: Scenario, folder: Path) -> Iterator[int]:
        """Serves the scenario's response during the block, on the port it yields."""
        [port] = loopback.free_ports(1)
        (folder / "response").write_bytes(site.body(scenario, scenario.response_bytes))
        config = templates.render(
            "backend.conf",
            folder,
            port=port,
            workers=min(len(self.cpus), 2),
            http2="on" if scenario.upstream is Protocol.H2C else "off",
            # A small response should leave in one write, together with its head.
            sendfile="on" if scenario.response_bytes >= MIB else "off",
            response=site.RESPONSE,
            response_path=site.RESPONSE_PATH,
            upload_path=site.UPLOAD_PATH,
            grpc_path=site.GRPC_PATH,
            echo_path=site.ECHO_PATH,
        )
        command = nginx_command(self.nginx, config)
        with serve("the backend", command, self.cpus, folder / "log") as server:
            server.wait_until(lambda: loopback.accepts(port))
            yield port
