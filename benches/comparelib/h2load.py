"""Sends load with h2load, and accepts nothing short of a perfect run."""

import math
import re

from . import site, tools
from .errors import RunError
from .process import Cpus, output_of
from .proxies import Setting
from .scenarios import Protocol, Scenario

_STALL_SECONDS = 10
# There to end a hang, not a slow turn on a busy machine.
_TIME_LIMIT_SECONDS = 60
# At a fixed rate, roughly the time between two requests on one connection.
_INTERVAL_MS = 20
# Left out, while connections open and the proxy catches up with that.
_OPENING_INTERVALS = 10
_ALPN = {
    Protocol.HTTP1: "http/1.1",
    Protocol.HTTP1_TLS: "http/1.1",
    Protocol.H2_TLS: "h2",
    Protocol.H2C: "h2c",
}


class H2load:
    def __init__(self, cpus: Cpus) -> None:
        self._binary = tools.find("h2load")
        self._cpus = cpus

    def version(self) -> str:
        return f"h2load {tools.version(self._binary, '--version')}"

    def send(self, setting: Setting, requests: int) -> float:
        """Sends requests as fast as they are answered. Returns how many a second."""
        printed = self._run(
            setting,
            requests,
            f"--clients={setting.scenario.connections}",
            f"--threads={min(len(self._cpus), 2)}",
        )
        return float(_field(printed, r"([\d.]+) req/s"))

    def latencies(self, setting: Setting, rate: int, seconds: float) -> list[int]:
        """Sends `rate` requests a second. Returns the microseconds that each took."""
        # Each connection keeps time from when it opened, so opening a few every
        # millisecond spaces the requests. With so many, few wait for another's response.
        each_ms = math.ceil(rate / 1000)
        connections = math.ceil(rate * _INTERVAL_MS / 1000)
        interval = connections / rate
        log = setting.folder / "latencies.tsv"
        log.unlink(missing_ok=True)
        self._run(
            setting,
            connections * (math.ceil(seconds / interval) + _OPENING_INTERVALS + 1),
            f"--clients={connections}",
            f"--rate={each_ms}",
            "--rate-period=1ms",
            f"--rps={1 / interval}",
            f"--log-file={log}",
        )
        rows = (line.split("\t") for line in log.read_text().splitlines())
        by_start = sorted((int(row[0]), int(row[2])) for row in rows)
        # In the last interval they are closing.
        steady = by_start[_OPENING_INTERVALS * connections : -connections]
        # A response slower than the interval held up the connection's next requests.
        # Their waits count too, or a stall would hide most of its own effect.
        step = round(interval * 1e6)
        return [wait for _, took in steady for wait in range(max(took, 1), 0, -step)]

    def _run(self, setting: Setting, requests: int, *flags: str) -> str:
        # By count, since h2load's --duration abandons the requests then in flight:
        # their cost would go uncounted and the bytes could not be checked exactly.
        scenario = setting.scenario
        scheme = "https" if scenario.tls else "http"
        headers = site.request_headers(scenario)
        upload = setting.upload_file()
        printed = output_of(
            [
                self._binary,
                *flags,
                f"--requests={requests}",
                f"--max-concurrent-streams={scenario.streams}",
                f"--connection-inactivity-timeout={_STALL_SECONDS}",
                f"--tls13-ciphers={site.CIPHER}",
                f"--groups={site.KEY_EXCHANGE}",
                *(["--h1"] if _ALPN[scenario.client] == "http/1.1" else []),
                *(f"--header={name}: {value}" for name, value in headers.items()),
                *([f"--data={upload}"] if upload else []),
                f"--connect-to={site.LOOPBACK}:{setting.port}",
                f"{scheme}://{site.host(scenario)}{site.request_path(scenario)}",
            ],
            cpus=self._cpus,
            timeout=_TIME_LIMIT_SECONDS,
        )
        _check_responses(printed, scenario, requests)
        _check_protocols(printed, scenario)
        return printed


def _check_responses(printed: str, scenario: Scenario, requests: int) -> None:
    succeeded = int(_field(printed, r"(\d+) succeeded"))
    ok = int(_field(printed, r"(\d+) 2xx"))
    if succeeded != requests or ok != requests:
        outcomes = _field(printed, r"requests: (.+)")
        statuses = _field(printed, r"status codes: (.+)")
        raise RunError(f"requests failed: {outcomes}; {statuses}")
    received = int(_field(printed, r"\((\d+)\) data"))
    expected = requests * scenario.response_bytes
    if received != expected:
        raise RunError(f"received {received} bytes of bodies, expected {expected}")


def _check_protocols(printed: str, scenario: Scenario) -> None:
    expected = {"Application protocol": _ALPN[scenario.client]}
    if scenario.tls:
        expected["TLS Protocol"] = "TLSv1.3"
        expected["Cipher"] = site.CIPHER
        expected["Server Temp Key"] = site.KEY_EXCHANGE
    for name, wanted in expected.items():
        if (found := _field(printed, rf"{name}: (\S+)")) != wanted:
            raise RunError(f"{name} is {found}, expected {wanted}")


def _field(printed: str, pattern: str) -> str:
    found = re.search(pattern, printed)
    if not found:
        raise RunError(f"h2load printed nothing like {pattern!r}:\n{printed[-2000:]}")
    return found[1]
