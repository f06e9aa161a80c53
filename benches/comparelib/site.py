"""The site that every proxy serves: its names, content and certificate."""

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
REPLY = "/reply"
REPLY_PATH = f"{PREFIX}{REPLY}"
ECHO_PATH = f"{PREFIX}/echo"
UPLOAD_PATH = f"{PREFIX}/upload"

CIPHER = "TLS_AES_128_GCM_SHA256"
KEY_EXCHANGE = "X25519"


def routes(scenario: Scenario) -> list[tuple[str, str]]:
    """Each route's host and path prefix. The first is HOST and PREFIX."""
    numbers = range(scenario.routes)
    if scenario.load is Load.OVER_HOSTS:
        return [(_HOSTS.format(number), PREFIX) for number in numbers]
    return [(HOST, _PREFIXES.format(number)) for number in numbers]


def reply_body(size: int) -> bytes:
    return random.Random(size).randbytes(size)


@dataclass(frozen=True)
class Certificate:
    chain: Path
    key: Path

    @classmethod
    def generate(cls, folder: Path) -> Self:
        """Makes a self-signed P-256 certificate for HOST."""
        # HAProxy looks for the key at the chain's path plus `.key`.
        made = cls(folder / "site.pem", folder / "site.pem.key")
        output_of(
            [
                tools.find("openssl"),
                *("req", "-x509", "-nodes", "-days", "30"),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
                *("-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"),
                *("-out", made.chain, "-keyout", made.key),
            ]
        )
        return made
