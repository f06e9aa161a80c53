"""Gunwale itself, reading manifests from a folder."""

import base64
import hashlib
import json
import sys
from pathlib import Path

from .. import loopback, templates, tools
from ..errors import RunError
from ..process import Command, output_of
from ..scenarios import Protocol
from ..site import LOOPBACK
from .base import Proxy, Setting

_CARGO_TOML = Path(__file__).resolve().parents[3] / "Cargo.toml"


class Gunwale(Proxy):
    is_peer = False

    def __init__(self, label: str, binary: Path) -> None:
        self.label = label
        self._binary = binary

    def version(self) -> str:
        # Two builds being compared usually have the same version number.
        digest = hashlib.sha256(self._binary.read_bytes()).hexdigest()
        return f"{tools.version(self._binary, '--version')} (sha256 {digest[:12]})"

    def configure(self, setting: Setting) -> Command:
        # Apart from the log, whose every line would look like a change.
        manifests = setting.folder / "manifests"
        manifests.mkdir()
        h2c = setting.scenario.upstream is Protocol.H2C
        templates.render(
            "gunwale.yaml",
            manifests,
            app_protocol="kubernetes.io/h2c" if h2c else "http",
            chain_base64=_base64(setting.certificate.chain),
            key_base64=_base64(setting.certificate.key),
            **setting.blanks(),
        )
        return [
            *(self._binary, "ingress", "--from", manifests),
            *("--http", f"{LOOPBACK}:{setting.http_port}"),
            *("--https", f"{LOOPBACK}:{setting.https_port}"),
            *("--admin", f"{LOOPBACK}:{setting.admin_port}"),
            *("--workers", "1", "--access-log", "off", "--drain-delay", "0s"),
        ]

    def is_ready(self, setting: Setting) -> bool:
        port = setting.admin_port
        return loopback.accepts(port) and loopback.get(port, "/readyz")[0] == 200


def build() -> Path:
    """Builds this checkout in release mode, and returns the binary."""
    cargo = tools.find("cargo")
    print("building Gunwale in release mode", file=sys.stderr)
    messages = output_of(
        [
            *(cargo, "build", "--release", "--bin", "gunwale"),
            *("--manifest-path", _CARGO_TOML),
            "--message-format=json-render-diagnostics",
        ],
        timeout=3600,
        show_stderr=True,
    )
    for line in messages.splitlines():
        if line.startswith("{") and (binary := json.loads(line).get("executable")):
            return Path(binary)
    raise RunError("cargo did not say where it put the binary")


def _base64(file: Path) -> str:
    return base64.b64encode(file.read_bytes()).decode()
