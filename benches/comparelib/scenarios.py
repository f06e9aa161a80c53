"""The kinds of traffic that are measured."""

from dataclasses import dataclass
from enum import StrEnum

KIB = 1024
MIB = 1024 * KIB


class Protocol(StrEnum):
    HTTP1 = "HTTP/1.1"
    H2_TLS = "HTTP/2 + TLS"
    H2C = "h2c"


@dataclass(frozen=True)
class Scenario:
    name: str
    client: Protocol
    upstream: Protocol
    reply_bytes: int
    connections: int
    streams: int = 1
    """Requests in flight on each connection."""

    @property
    def tls(self) -> bool:
        return self.client is Protocol.H2_TLS

    @property
    def in_flight(self) -> int:
        return self.connections * self.streams

    def describe(self) -> str:
        unit, name = (MIB, "MiB") if self.reply_bytes >= MIB else (KIB, "KiB")
        streams = f" x {self.streams} streams" if self.streams > 1 else ""
        return (
            f"{self.client} to {self.upstream}, {self.reply_bytes / unit:g} {name}"
            f" replies, {self.connections} connections{streams}"
        )


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario("h1", Protocol.HTTP1, Protocol.HTTP1, KIB, connections=64),
        Scenario("h2", Protocol.H2_TLS, Protocol.HTTP1, KIB, connections=8, streams=8),
        Scenario(
            "h2-h2c", Protocol.H2_TLS, Protocol.H2C, KIB, connections=8, streams=8
        ),
        Scenario("large", Protocol.HTTP1, Protocol.HTTP1, MIB, connections=16),
    )
}
