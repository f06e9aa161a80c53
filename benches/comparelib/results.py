"""What was measured, and the statistics and verdicts drawn from it."""

import statistics
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from .machine import Machine
from .scenarios import Load, Scenario
from .targets import ABSOLUTE, BASELINE, BEST_PEER, FIRST_BUILD, Target

Figures = dict[str, float]
"""One round of one proxy: each metric by its key, and the counts behind them."""


@dataclass(frozen=True)
class Metric:
    key: str
    title: str


PER_REQUEST = Metric("cpu_us_per_request", "CPU µs/request")
PER_CONNECTION = Metric("cpu_us_per_connection", "CPU µs/connection")
PERCENTILES = {
    Metric("p50_us", "p50 µs"): 0.5,
    Metric("p99_us", "p99 µs"): 0.99,
    Metric("p999_us", "p99.9 µs"): 0.999,
}
GROWTH = Metric("resident_growth_mib", "MiB of growth")
TOTAL = Metric("resident_total_mib", "MiB in total")
START = Metric("start_ms", "ms to the first 200")
PER_TRANSFER = Metric("resident_growth_kib_per_transfer", "KiB/transfer")
PER_MIB = Metric("ms_per_mib", "ms/MiB")


def metrics_of(scenario: Scenario) -> list[Metric]:
    match scenario.load:
        case Load.FULL_HANDSHAKES | Load.RESUMED_HANDSHAKES | Load.CONNECTIONS:
            return [PER_CONNECTION]
        case Load.FIXED_RATE:
            return list(PERCENTILES)
        case Load.IDLE:
            return [GROWTH, TOTAL]
        case Load.FOOTPRINT:
            return [TOTAL]
        case Load.START:
            return [START]
        case Load.SLOW_READERS | Load.STALLED_READERS:
            return [PER_TRANSFER]
        case Load.THROUGHPUT:
            return [PER_MIB]
        case _:
            return [PER_REQUEST]


class Role(StrEnum):
    GUNWALE = "gunwale"
    PEER = "peer"
    BASELINE = "baseline"
    """The Gunwale build of the same label, without what the scenario adds."""


@dataclass(frozen=True)
class Summary:
    median: float
    min: float
    max: float


@dataclass(frozen=True)
class Series:
    """All rounds of one proxy in one scenario."""

    label: str
    role: Role
    rounds: list[Figures] = field(default_factory=list)

    def summary(self, metric: Metric) -> Summary:
        values = [figures[metric.key] for figures in self.rounds]
        return Summary(statistics.median(values), min(values), max(values))


class Outcome(StrEnum):
    MET = "met"
    WITHIN_SPREAD = "met within spread"
    MISSED = "missed"


@dataclass(frozen=True)
class Verdict:
    against: str
    ratio: float
    outcome: Outcome


@dataclass(frozen=True)
class Result:
    scenario: Scenario
    series: list[Series]
    note: str = ""

    @property
    def builds(self) -> list[Series]:
        return [series for series in self.series if series.role is Role.GUNWALE]

    def name_of(self, series: Series) -> str:
        if series.role is not Role.BASELINE:
            return series.label
        name = self.scenario.baseline_name or BASELINE
        return name if len(self.builds) == 1 else f"{series.label}, {name}"

    def judge(self, build: Series, metric: Metric, target: Target) -> Verdict | None:
        """None if there is no figure to compare with."""
        ours = build.summary(metric).median
        if target.against == ABSOLUTE:
            outcome = Outcome.MET if ours <= target.limit else Outcome.MISSED
            return Verdict("target", ours / target.limit, outcome)
        reference = min(
            self._references(build, target),
            key=lambda series: series.summary(metric).median,
            default=None,
        )
        if reference is None or (theirs := reference.summary(metric)).median <= 0:
            return None
        if ours <= target.limit * theirs.median:
            outcome = Outcome.MET
        elif target.allow_spread and ours <= target.limit * theirs.max:
            outcome = Outcome.WITHIN_SPREAD
        else:
            outcome = Outcome.MISSED
        return Verdict(self.name_of(reference), ours / theirs.median, outcome)

    def _references(self, build: Series, target: Target) -> list[Series]:
        if target.against == FIRST_BUILD:
            return [first for first in self.builds[:1] if first is not build]
        role = Role.BASELINE if target.against == BASELINE else Role.PEER
        label = build.label if target.against == BASELINE else target.against
        return [
            s for s in self.series if s.role is role and label in (s.label, BEST_PEER)
        ]


@dataclass(frozen=True)
class Run:
    """One use of the tool. Figures are only ever compared within one."""

    machine: Machine
    versions: dict[str, str]
    tools: dict[str, str]
    rounds: int
    seconds: float
    started: str = field(
        default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds")
    )
    results: list[Result] = field(default_factory=list)
