"""What a row of the benchmark yields, and its form in JSON."""

import statistics
import sys
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Figure:
    label: str
    unit: str
    samples: list[float]
    panel: str | None = None
    """The title of the part of the chart that shows it, if any does."""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


@dataclass(frozen=True)
class Target:
    label: str
    unit: str
    value: float
    at_most: float

    @property
    def is_met(self) -> bool:
        return self.value <= self.at_most


@dataclass(frozen=True)
class Result:
    figures: list[Figure]
    targets: list[Target]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(
            [Figure(**figure) for figure in fields["figures"]],
            [Target(**target) for target in fields["targets"]],
        )


def number(value: float) -> str:
    """About three significant digits, and never an exponent."""
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.{2 + (abs(value) < 0.1)}f}"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
