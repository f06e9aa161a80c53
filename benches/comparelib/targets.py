"""What a figure is held to."""

from dataclasses import dataclass

BEST_PEER = "best peer"
BASELINE = "baseline"


@dataclass(frozen=True)
class Target:
    """At most `limit` times the figure of `against`."""

    limit: float
    against: str
    """BEST_PEER, BASELINE or a peer's label."""
    allow_spread: bool = False
    """Also met by a median no higher than the other's worst round."""
