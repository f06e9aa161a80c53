"""The site that every proxy serves: its names, content and certificate."""

import base64
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import tools
from .process import output_of
from .scenarios import Load, Scenario

LOOPBACK = "127.0.0.1"
# Numbered, so that requests have the same length however many routes there are.
_HOSTS = "app-{:05}.bench.test"
_PREFIXES = "/app-{:05}"
HOST = _HOSTS.format(0)
PREFIX = _PREFIXES.format(0)
SERVICE = "app.default.svc"
RESPONSE = "/reply"
RESPONSE_PATH = f"{PREFIX}{RESPONSE}"
ECHO_PATH = f"{PREFIX}/echo"
UPLOAD_PATH = f"{PREFIX}/upload"
GRPC_PATH = f"{PREFIX}/bench.Store/Get"

CIPHER = "TLS_AES_128_GCM_SHA256"
KEY_EXCHANGE = "X25519"


def host(scenario: Scenario) -> str:
    return SERVICE if scenario.two_sidecars else HOST


def routes(scenario: Scenario) -> list[tuple[str, str]]:
    """Each route's host and path prefix. The first is HOST and PREFIX."""
    numbers = range(scenario.routes)
    if scenario.load is Load.OVER_HOSTS:
        return [(_HOSTS.format(number), PREFIX) for number in numbers]
    return [(HOST, _PREFIXES.format(number)) for number in numbers]


def request_path(scenario: Scenario) -> str:
    if scenario.grpc:
        return GRPC_PATH
    return UPLOAD_PATH if scenario.upload_bytes else RESPONSE_PATH


def request_headers(scenario: Scenario) -> dict[str, str]:
    if scenario.grpc:
        return {
            "content-type": "application/grpc",
            "te": "trailers",
            "user-agent": "grpc-go/1.70.0",
            "grpc-accept-encoding": "gzip",
        }
    if not scenario.browser:
        return {}
    return {
        "sec-ch-ua": '"Chromium";v="140", "Not=A?Brand";v="24", "Google Chrome";v="140"',
        "sec-ch-ua-mobile": "?0",
        "sec-ch-ua-platform": '"Windows"',
        "user-agent": "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36"
        " (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
        "accept": "application/json, text/plain, */*",
        "sec-fetch-site": "same-origin",
        "sec-fetch-mode": "cors",
        "sec-fetch-dest": "empty",
        "referer": f"https://{HOST}{PREFIX}/dashboard",
        "accept-encoding": "gzip, deflate, br, zstd",
        "accept-language": "en-US,en;q=0.9",
        "priority": "u=1, i",
        "cookie": _with_token("session=", 400),
        "authorization": _with_token("Bearer ", 800),
    }


def _with_token(start: str, size: int) -> str:
    return (start + base64.urlsafe_b64encode(response_body(size)).decode())[:size]


def response_body(size: int) -> bytes:
    return random.Random(size).randbytes(size)


def body(scenario: Scenario, size: int) -> bytes:
    if not scenario.grpc:
        return response_body(size)
    # Not compressed, then the message's length.
    return b"\0" + (size - 5).to_bytes(4) + response_body(size - 5)


@dataclass(frozen=True)
class Certificate:
    chain: Path
    key: Path

    @classmethod
    def generate(cls, folder: Path) -> Self:
        """Makes a self-signed P-256 certificate for HOST."""
        # HAProxy looks for the key at the chain's path plus `.key`.
        made = cls(folder / "site.pem", folder / "site.pem.key")
        _issue(made, HOST)
        return made


@dataclass(frozen=True)
class Identity:
    """A certificate for SERVICE, which both sidecars present, and its CA."""

    certificate: Certificate
    ca: Path

    @classmethod
    def generate(cls, folder: Path) -> Self:
        ca = Certificate(folder / "ca.pem", folder / "ca.key")
        _issue(ca, "ca.bench.test")
        leaf = Certificate(folder / "app.pem", folder / "app.key")
        signing = ("-CA", ca.chain, "-CAkey", ca.key)
        _issue(leaf, SERVICE, *signing, "-addext", "basicConstraints=CA:FALSE")
        return cls(leaf, ca.chain)


def _issue(files: Certificate, name: str, *flags: str | Path) -> None:
    output_of(
        [
            tools.find("openssl"),
            *("req", "-x509", "-nodes", "-days", "30"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"),
            *("-out", files.chain, "-keyout", files.key),
            *flags,
        ]
    )
