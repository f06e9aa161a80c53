"""Gunwale itself, reading manifests from a folder."""

import base64
import hashlib
import json
import sys
from pathlib import Path

from .. import loopback, site, templates, tokens, tools
from ..errors import RunError
from ..process import Command, output_of
from ..scenarios import Policy, Protocol
from ..site import Identity
from .base import Proxy, Setting, SidecarPair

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
        if setting.scenario.sidecar:
            return [self._binary, *setting.sidecar_flags()]
        # Apart from the log, whose every line would look like a change.
        manifests = setting.folder / "manifests"
        manifests.mkdir()
        http_port = setting.http_port
        if setting.scenario.tcp:
            templates.render("gunwale-tcp.yaml", manifests, **setting.blanks())
            # The Gateway takes the scenario's port, and --http has to be somewhere.
            http_port = 0
        else:
            _write_ingresses(setting, manifests)
        return [
            *(self._binary, "ingress", "--from", manifests),
            *("--http", f"{site.LOOPBACK}:{http_port}"),
            *("--https", f"{site.LOOPBACK}:{setting.https_port}"),
            *("--admin", f"{site.LOOPBACK}:{setting.admin_port}"),
            *("--workers", "1", "--drain-delay", "0s", "--log-level", "warn"),
            *("--access-log", "json" if setting.scenario.access_log else "off"),
        ]

    def configure_pair(self, setting: Setting, identity: Identity) -> SidecarPair:
        service = templates.render(
            "gunwale-caller.yaml", setting.folder, **setting.blanks()
        )
        common: Command = [
            *(self._binary, "sidecar", "--admin", f"{site.LOOPBACK}:0"),
            *("--cert", identity.certificate.chain, "--key", identity.certificate.key),
            *("--workers", "1", "--drain-delay", "0s", "--drain-timeout", "1s"),
            *("--log-level", "warn", "--access-log", "off"),
        ]
        outbound = f"{site.LOOPBACK}:{setting.http_port}"
        inbound = f"{site.LOOPBACK}:{setting.https_port}={setting.backend_port}"
        return SidecarPair(
            caller=[
                *common,
                *("--outbound", outbound, "--outbound-ca", identity.ca),
                *("--from", service),
            ],
            callee=[*common, "--inbound", inbound, "--client-ca", identity.ca],
        )

    def is_ready(self, setting: Setting) -> bool:
        port = setting.admin_port
        return loopback.accepts(port) and loopback.request(port, "/readyz")[0] == 200


def build(profile: str = "release") -> Path:
    """Builds this checkout, and returns the binary."""
    cargo = tools.find("cargo")
    print(f"building Gunwale in {profile} mode", file=sys.stderr)
    messages = output_of(
        [
            *(cargo, "build", "--profile", profile, "--bin", "gunwale"),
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


def _write_ingresses(setting: Setting, manifests: Path) -> None:
    h2c = setting.scenario.upstream is Protocol.H2C
    templates.render(
        "gunwale.yaml",
        manifests,
        app_protocol="kubernetes.io/h2c" if h2c else "http",
        chain_base64=_base64(setting.certificate.chain),
        key_base64=_base64(setting.certificate.key),
        **setting.blanks(),
    )
    if setting.scenario.policy is Policy.JWT:
        templates.render(
            "gunwale-jwt.yaml",
            manifests,
            issuer=tokens.ISSUER,
            audience=tokens.AUDIENCE,
            subject_header=tokens.SUBJECT_HEADER,
            key_set=tokens.issue(setting.scenario.tokens).key_set,
        )
    elif setting.scenario.policy is Policy.RATE_LIMIT:
        templates.render("gunwale-rate-limit.yaml", manifests)
    further = (
        templates.fill(
            "gunwale-route.yaml", name=f"app-{n:05}", host=host, prefix=prefix
        )
        for n, (host, prefix) in enumerate(site.routes(setting.scenario)[1:], 1)
    )
    if text := "".join(further):
        (manifests / "routes.yaml").write_text(text, encoding="utf-8")


def _base64(file: Path) -> str:
    return base64.b64encode(file.read_bytes()).decode()
