"""The one site that every proxy serves: its names, content and certificate."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import tools
from .process import output_of

LOOPBACK = "127.0.0.1"
HOST = "bench.test"
PREFIX = "/app"
REPLY_PATH = f"{PREFIX}/reply"
ECHO_PATH = f"{PREFIX}/echo"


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
