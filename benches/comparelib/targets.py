"""What a figure is held to."""

from dataclasses import dataclass

BEST_PEER = "best peer"
BASELINE = "baseline"
FIRST_BUILD = "first build"
ABSOLUTE = "absolute"


@dataclass(frozen=True)
class Target:
    """At most `limit` times the figure of `against`."""

    limit: float
    against: str
    """A peer's label, or a constant above. With ABSOLUTE, `limit` is the figure."""
    allow_spread: bool = False
    """Also met by a median no higher than the other's worst round."""
