"""What the run asks of a proxy, and what it gives it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from .. import loopback, site, templates
from ..errors import SetupError
from ..process import Command
from ..scenarios import Scenario
from ..site import Certificate, Identity


@dataclass(frozen=True)
class Setting:
    """Where, and for what traffic, a proxy runs."""

    scenario: Scenario
    folder: Path
    certificate: Certificate
    http_port: int
    https_port: int
    admin_port: int
    backend_port: int

    @property
    def port(self) -> int:
        """The one that takes the scenario's traffic."""
        return self.https_port if self.scenario.tls else self.http_port

    @property
    def trust(self) -> Path | None:
        return self.certificate.chain if self.scenario.tls else None

    @property
    def access_log(self) -> Path:
        return self.folder / "access.log"

    def upload_file(self) -> Path | None:
        """The body of the scenario's requests, written on first use."""
        if not (size := self.scenario.upload_bytes):
            return None
        file = self.folder / "upload"
        if not file.exists():
            file.write_bytes(site.body(self.scenario, size))
        return file

    def sidecar_flags(self) -> Command:
        """Writes the bootstrap that Gunwale and Envoy share, and returns their flags."""
        file = templates.render(
            "envoy.json", self.folder, admin_port=self.admin_port, **self.blanks()
        )
        return [
            "-c",
            file,
            "--concurrency",
            "1",
            "--disable-hot-restart",
            "-l",
            "error",
        ]

    def blanks(self) -> dict[str, object]:
        """The values that any proxy's template may use."""
        return {
            "http_port": self.http_port,
            "https_port": self.https_port,
            "backend_port": self.backend_port,
            "max_connections": self.scenario.max_connections,
            "chain": self.certificate.chain,
            "key": self.certificate.key,
        }


@dataclass(frozen=True)
class SidecarPair:
    """The caller listens on the HTTP port, and the callee on the HTTPS port."""

    caller: Command
    callee: Command


class Proxy(ABC):
    label: str
    is_peer = True
    makes_request_ids = True

    @property
    def product(self) -> str:
        """Its name in PEERS, which several binaries may share."""
        return self.label

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def configure(self, setting: Setting) -> Command:
        """Writes its files, and returns the command that runs it in the foreground."""

    def configure_pair(self, setting: Setting, identity: Identity) -> SidecarPair:
        raise SetupError(f"{self.label} cannot run as a pair of sidecars")

    def is_ready(self, setting: Setting) -> bool:
        return loopback.accepts(setting.port)
