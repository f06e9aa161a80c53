"""Sends load with h2load, and accepts nothing short of a perfect run."""

import re
from dataclasses import dataclass

from . import site, tools
from .errors import RunError
from .process import Cpus, output_of
from .scenarios import Protocol, Scenario

_CIPHER = "TLS_AES_128_GCM_SHA256"
_KEY_EXCHANGE = "X25519"
_STALL_SECONDS = 10


@dataclass(frozen=True)
class Batch:
    requests: int
    per_second: float


class H2load:
    def __init__(self, cpus: Cpus) -> None:
        self._binary = tools.find("h2load")
        self._cpus = cpus

    def version(self) -> str:
        return f"h2load {tools.version(self._binary, '--version')}"

    def send(self, scenario: Scenario, port: int, requests: int, limit: float) -> Batch:
        """Sends `requests` requests, which may take at most `limit` seconds."""
        # By count, since h2load's --duration abandons the requests then in flight:
        # their cost would go uncounted and the bytes could not be checked exactly.
        scheme = "https" if scenario.tls else "http"
        printed = output_of(
            [
                self._binary,
                f"--requests={requests}",
                f"--clients={scenario.connections}",
                f"--max-concurrent-streams={scenario.streams}",
                f"--threads={min(len(self._cpus), 2)}",
                f"--connection-inactivity-timeout={_STALL_SECONDS}",
                f"--tls13-ciphers={_CIPHER}",
                f"--groups={_KEY_EXCHANGE}",
                *(["--h1"] if scenario.client is Protocol.HTTP1 else []),
                f"--connect-to={site.LOOPBACK}:{port}",
                f"{scheme}://{site.HOST}{site.REPLY_PATH}",
            ],
            cpus=self._cpus,
            timeout=limit,
        )
        _check_replies(printed, scenario, requests)
        _check_protocols(printed, scenario)
        return Batch(requests, float(_field(printed, r"([\d.]+) req/s")))


def _check_replies(printed: str, scenario: Scenario, requests: int) -> None:
    succeeded = int(_field(printed, r"(\d+) succeeded"))
    ok = int(_field(printed, r"(\d+) 2xx"))
    if succeeded != requests or ok != requests:
        outcomes = _field(printed, r"requests: (.+)")
        statuses = _field(printed, r"status codes: (.+)")
        raise RunError(f"requests failed: {outcomes}; {statuses}")
    received = int(_field(printed, r"\((\d+)\) data"))
    expected = requests * scenario.reply_bytes
    if received != expected:
        raise RunError(f"received {received} bytes of bodies, expected {expected}")


def _check_protocols(printed: str, scenario: Scenario) -> None:
    spoken = {Protocol.HTTP1: "http/1.1", Protocol.H2_TLS: "h2", Protocol.H2C: "h2c"}
    expected = {"Application protocol": spoken[scenario.client]}
    if scenario.tls:
        expected["TLS Protocol"] = "TLSv1.3"
        expected["Cipher"] = _CIPHER
        expected["Server Temp Key"] = _KEY_EXCHANGE
    for name, wanted in expected.items():
        if (found := _field(printed, rf"{name}: (\S+)")) != wanted:
            raise RunError(f"{name} is {found}, expected {wanted}")


def _field(printed: str, pattern: str) -> str:
    found = re.search(pattern, printed)
    if not found:
        raise RunError(f"h2load printed nothing like {pattern!r}:\n{printed[-2000:]}")
    return found[1]
