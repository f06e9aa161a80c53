"""What was measured, and the statistics drawn from it."""

import statistics
from dataclasses import dataclass, field

from .scenarios import Scenario


@dataclass(frozen=True)
class Sample:
    """One turn of one proxy."""

    cpu_us_per_request: float
    requests: int
    requests_per_second: float


@dataclass(frozen=True)
class Summary:
    median: float
    min: float
    max: float

    @property
    def spread(self) -> float:
        return (self.max - self.min) / self.median


@dataclass(frozen=True)
class Series:
    """All turns of one proxy in one scenario."""

    label: str
    is_peer: bool
    samples: list[Sample] = field(default_factory=list)

    @property
    def cpu(self) -> Summary:
        values = [sample.cpu_us_per_request for sample in self.samples]
        return Summary(statistics.median(values), min(values), max(values))


@dataclass(frozen=True)
class Result:
    scenario: Scenario
    series: list[Series]

    @property
    def best_peer(self) -> Series | None:
        peers = (series for series in self.series if series.is_peer)
        return min(peers, key=lambda series: series.cpu.median, default=None)

    def ratio(self, series: Series) -> float | None:
        """A Gunwale build's cost as a multiple of the best peer's."""
        best = self.best_peer
        if series.is_peer or best is None:
            return None
        return series.cpu.median / best.cpu.median
