"""The kinds of traffic that are measured, and what Gunwale aims for in each."""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from .targets import ABSOLUTE, BASELINE, BEST_PEER, FIRST_BUILD, Target

KIB = 1024
MIB = 1024 * KIB


class Protocol(StrEnum):
    HTTP1 = "HTTP/1.1"
    HTTP1_TLS = "HTTP/1.1 + TLS"
    H2_TLS = "HTTP/2 + TLS"
    H2C = "h2c"


class Load(Enum):
    REQUESTS = auto()
    """Requests on a few connections, as fast as they are answered."""
    UPLOADS = auto()
    FULL_HANDSHAKES = auto()
    RESUMED_HANDSHAKES = auto()
    CONNECTIONS = auto()
    """One request on each, without TLS."""
    OVER_PATHS = auto()
    """As REQUESTS, spread over routes that differ in their paths."""
    OVER_HOSTS = auto()
    OVER_TOKENS = auto()
    """As REQUESTS, with another bearer token in each."""
    FIXED_RATE = auto()
    IDLE = auto()
    START = auto()
    """From starting the program to its first response."""
    FOOTPRINT = auto()
    """Memory after a spell of REQUESTS."""
    SLOW_READERS = auto()
    """One endless body on each connection, read more slowly than it is sent."""
    STALLED_READERS = auto()
    THROUGHPUT = auto()
    """One endless body, read as fast as it arrives."""


class Policy(StrEnum):
    JWT = "jwt"
    RATE_LIMIT = "rate-limit"


class Side(StrEnum):
    CLIENT = "client"
    BACKEND = "backend"


@dataclass(frozen=True)
class Scenario:
    name: str
    group: str
    title: str
    target: Target
    aim: Target | None = None
    load: Load = Load.REQUESTS
    client: Protocol = Protocol.HTTP1
    upstream: Protocol = Protocol.HTTP1
    response_bytes: int = KIB
    upload_bytes: int = 0
    connections: int = 64
    streams: int = 1
    """Requests in flight on each connection."""
    routes: int = 1
    tokens: int = 0
    """The number of distinct tokens that requests carry, checked or not."""
    policy: Policy | None = None
    browser: bool = False
    """Requests carry a browser's headers, with a cookie and a token."""
    grpc: bool = False
    """Each body is one gRPC message, and the response ends with trailers."""
    sender: Side | None = None
    """Set where the bodies are endless: the side that sends them."""
    message_bytes: int = 16 * KIB
    """An endless body is sent in frames or chunks of this size."""
    far: Side | None = None
    """The side that is 50 ms of round-trip time from the proxy."""
    access_log: bool = False
    sidecar: bool = False
    """Gunwale and Envoy alone take part, on one bootstrap."""
    two_sidecars: bool = False
    """Gunwale and Envoy alone take part, each as two processes with mutual TLS between."""
    tcp: bool = False
    """Gunwale and HAProxy alone take part, and relay bytes without reading them."""
    baseline_name: str | None = None
    """Set where Gunwale is compared with itself on `baseline()`, not with peers."""

    @property
    def tls(self) -> bool:
        return self.client in (Protocol.HTTP1_TLS, Protocol.H2_TLS)

    @property
    def in_flight(self) -> int:
        return self.connections * self.streams

    @property
    def max_connections(self) -> int:
        """What a proxy must allow for, on both sides. Some set memory aside for each."""
        return 8000 if self.load is Load.FIXED_RATE else self.connections + 1000

    def admits(self, peer: str) -> bool:
        if self.far:
            return False
        if self.tcp:
            return peer == "haproxy"
        if self.sidecar or self.two_sidecars or self.policy is Policy.JWT:
            return peer == "envoy"
        return not self.baseline_name

    def baseline(self) -> "Scenario":
        return replace(self, routes=1, access_log=False, policy=None)


_NO_DEARER = Target(1.0, BEST_PEER)


def _http2(
    name: str, group: str, what: str, upstream: Protocol, limit: float
) -> Scenario:
    return Scenario(
        name,
        group,
        f"HTTP/2 + TLS to {upstream}, {what}",
        Target(limit, BEST_PEER),
        client=Protocol.H2_TLS,
        upstream=upstream,
        connections=8,
        streams=8,
    )


_ALL = (
    Scenario("h1", "small", "HTTP/1.1, 1 KiB responses", Target(0.80, BEST_PEER)),
    _http2("h2", "small", "1 KiB responses", Protocol.HTTP1, 0.70),
    _http2("h2-h2c", "small", "1 KiB responses", Protocol.H2C, 0.70),
    *(
        replace(
            _http2(name, "headers", "browser headers", upstream, limit), browser=True
        )
        for name, upstream, limit in (
            ("browser", Protocol.HTTP1, 0.70),
            ("browser-h2c", Protocol.H2C, 0.80),
        )
    ),
    replace(
        _http2("grpc", "headers", "unary gRPC", Protocol.H2C, 1.0),
        grpc=True,
        upload_bytes=128,
    ),
    replace(
        _http2("medium-h2", "bulk", "64 KiB responses", Protocol.HTTP1, 0.70),
        response_bytes=64 * KIB,
    ),
    *(
        Scenario(
            name,
            "bulk",
            f"{client}, 1 MiB responses",
            Target(limit, BEST_PEER),
            client=client,
            response_bytes=MIB,
            connections=16,
        )
        for name, client, limit in (
            ("large", Protocol.HTTP1, 0.85),
            ("large-tls", Protocol.HTTP1_TLS, 0.70),
        )
    ),
    *(
        replace(
            _http2(name, "bulk", "1 MiB responses", upstream, limit),
            response_bytes=MIB,
            connections=4,
            streams=4,
        )
        for name, upstream, limit in (
            ("large-h2", Protocol.HTTP1, 0.70),
            ("large-h2c", Protocol.H2C, 0.80),
        )
    ),
    Scenario(
        "upload",
        "bulk",
        "HTTP/1.1, 1 MiB uploads",
        Target(0.75, BEST_PEER),
        load=Load.UPLOADS,
        upload_bytes=MIB,
        connections=16,
    ),
    *(
        replace(
            _http2(name, "bulk", "1 MiB uploads", upstream, 1.0),
            upload_bytes=MIB,
            connections=4,
            streams=4,
        )
        for name, upstream in (
            ("upload-h2", Protocol.HTTP1),
            ("upload-h2c", Protocol.H2C),
        )
    ),
    *(
        Scenario(
            f"tls-{kind}",
            "tls",
            f"New TLS connections, {kind}",
            Target(limit, BEST_PEER),
            load=load,
            client=Protocol.HTTP1_TLS,
            connections=8,
        )
        for kind, load, limit in (
            ("full", Load.FULL_HANDSHAKES, 0.85),
            ("resumed", Load.RESUMED_HANDSHAKES, 0.80),
        )
    ),
    *(
        Scenario(
            f"tcp-{name}",
            "tcp",
            f"TCP forwarding, {title}",
            _NO_DEARER,
            load=load,
            response_bytes=size,
            connections=connections,
            tcp=True,
        )
        for name, title, load, size, connections in (
            ("small", "1 KiB responses", Load.REQUESTS, KIB, 64),
            ("large", "1 MiB responses", Load.REQUESTS, MIB, 16),
            ("new", "new connections", Load.CONNECTIONS, KIB, 8),
        )
    ),
    Scenario(
        "latency",
        "latency",
        "HTTP/1.1 at a fixed rate",
        Target(1.0, BEST_PEER, allow_spread=True),
        load=Load.FIXED_RATE,
    ),
    Scenario(
        "access-log",
        "features",
        "JSON access log on",
        Target(1.10, BASELINE),
        access_log=True,
        baseline_name="log off",
    ),
    *(
        Scenario(
            name,
            "features",
            f"10,000 routes on {where}",
            Target(1.05, BASELINE),
            load=load,
            routes=10_000,
            baseline_name="one route",
        )
        for name, where, load in (
            ("paths", "one host", Load.OVER_PATHS),
            ("hosts", "10,000 hosts", Load.OVER_HOSTS),
        )
    ),
    Scenario(
        "jwt",
        "policies",
        "1,000 RS256 tokens; Envoy's token cache on",
        Target(1.25, BASELINE),
        Target(0.25, "envoy"),
        load=Load.OVER_TOKENS,
        tokens=1000,
        policy=Policy.JWT,
        baseline_name="no policy",
    ),
    Scenario(
        "jwt-defaults",
        "policies",
        "1,000 RS256 tokens; Envoy's token cache off, its default",
        Target(0.25, "envoy"),
        load=Load.OVER_TOKENS,
        tokens=1000,
        policy=Policy.JWT,
    ),
    Scenario(
        "rate-limit",
        "policies",
        "A rate limit that is never reached",
        Target(1.05, BASELINE),
        policy=Policy.RATE_LIMIT,
        baseline_name="no policy",
    ),
    *(
        Scenario(
            name,
            "idle",
            f"10,000 idle {kind} connections",
            Target(1.0, "envoy"),
            Target(1.0, "nginx"),
            load=Load.IDLE,
            client=client,
            connections=10_000,
        )
        for name, kind, client in (
            ("idle-plain", "plain", Protocol.HTTP1),
            ("idle-tls", "TLS", Protocol.HTTP1_TLS),
        )
    ),
    Scenario(
        "slow-download",
        "memory",
        "200 slow downloads from h2c",
        Target(64, ABSOLUTE),
        load=Load.SLOW_READERS,
        upstream=Protocol.H2C,
        connections=200,
        sender=Side.BACKEND,
    ),
    Scenario(
        "slow-upload",
        "memory",
        "200 slow HTTP/2 uploads",
        Target(96, ABSOLUTE),
        load=Load.SLOW_READERS,
        client=Protocol.H2_TLS,
        connections=200,
        sender=Side.CLIENT,
    ),
    Scenario(
        "stalled-reader",
        "memory",
        "60 stalled readers of 20-byte messages",
        Target(256, ABSOLUTE),
        load=Load.STALLED_READERS,
        client=Protocol.H2_TLS,
        upstream=Protocol.H2C,
        connections=60,
        sender=Side.BACKEND,
        message_bytes=20,
    ),
    *(
        Scenario(
            f"far-{far}-{direction}",
            "far",
            f"One {direction}, 50 ms RTT to the {far}",
            Target(1.0, FIRST_BUILD, allow_spread=True),
            load=Load.THROUGHPUT,
            client=Protocol.H2_TLS,
            upstream=Protocol.H2C,
            connections=1,
            sender=sender,
            far=far,
        )
        for far in Side
        for direction, sender in (("download", Side.BACKEND), ("upload", Side.CLIENT))
    ),
    *(
        Scenario(
            f"sidecar-{name}",
            "sidecar",
            f"TLS sidecar on envoy.json: {title}",
            Target(limit, "envoy"),
            load=load,
            client=Protocol.HTTP1_TLS,
            sidecar=True,
        )
        for name, title, load, limit in (
            ("cpu", "1 KiB responses", Load.REQUESTS, 1 / 3),
            ("rss", "memory", Load.FOOTPRINT, 1 / 5),
            ("start", "start", Load.START, 1.0),
        )
    ),
    Scenario(
        "sidecar-pair",
        "sidecar",
        "Two sidecars with mutual TLS: 1 KiB responses",
        Target(1 / 4, "envoy"),
        two_sidecars=True,
    ),
)

SCENARIOS = {scenario.name: scenario for scenario in _ALL}
GROUPS = {each.group: [s.name for s in _ALL if s.group == each.group] for each in _ALL}
GROUPS["cpu"] = [
    name for group in ("small", "headers", "bulk", "tls") for name in GROUPS[group]
]
