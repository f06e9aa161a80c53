"""The results as a table and as JSON."""

import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from .machine import Machine
from .results import Result, Series


@dataclass(frozen=True)
class Header:
    """The circumstances of a run."""

    machine: Machine
    versions: dict[str, str]
    tools: dict[str, str]
    rounds: int
    seconds: float
    started: str = field(
        default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds")
    )


def table(header: Header, results: list[Result]) -> str:
    """Markdown, aligned so that it also reads well in a terminal."""
    rows = [["Scenario", "Proxy", "CPU µs/request", "Range", "Spread", "To best peer"]]
    rows += [_row(result, series) for result in results for series in result.series]
    machine = header.machine
    versions = [f"{label} {version}" for label, version in header.versions.items()]
    return "\n".join(
        [
            *_align(rows, text_columns=2),
            "",
            *(f"- {r.scenario.name}: {r.scenario.describe()}" for r in results),
            f"- Rounds: {header.rounds} of about {header.seconds:g} s; the median",
            f"- Proxies: {', '.join(versions)}",
            f"- Load: {', '.join(f'{v} as {k}' for k, v in header.tools.items())}",
            f"- Machine: {machine.cpu_count} x {machine.cpu}, {machine.kernel}",
            f"- Load average at the start: {machine.load_average_at_start}",
        ]
    )


def json_text(header: Header, results: list[Result]) -> str:
    scenarios = [
        {
            **asdict(result.scenario),
            "best_peer": result.best_peer.label if result.best_peer else None,
            "proxies": [_series_json(result, series) for series in result.series],
        }
        for result in results
    ]
    return json.dumps({**asdict(header), "scenarios": scenarios}, indent=2) + "\n"


def _series_json(result: Result, series: Series) -> dict[str, object]:
    return {
        "label": series.label,
        "peer": series.is_peer,
        "cpu_us_per_request": {**asdict(series.cpu), "spread": series.cpu.spread},
        "ratio_to_best_peer": result.ratio(series),
        "rounds": [asdict(sample) for sample in series.samples],
    }


def _row(result: Result, series: Series) -> list[str]:
    cpu, ratio = series.cpu, result.ratio(series)
    best = "best" if series is result.best_peer else ""
    return [
        result.scenario.name,
        series.label,
        f"{cpu.median:.1f}",
        f"{cpu.min:.1f}-{cpu.max:.1f}",
        f"{cpu.spread:.0%}" if len(series.samples) > 1 else "",
        best if ratio is None else f"{ratio:.2f}",
    ]


def _align(rows: list[list[str]], text_columns: int) -> list[str]:
    columns = []
    for index, (title, *cells) in enumerate(zip(*rows, strict=True)):
        width = max(map(len, [title, *cells]))
        pad, end = (str.ljust, "-") if index < text_columns else (str.rjust, ":")
        rule = end.rjust(width, "-")
        columns.append([pad(cell, width) for cell in (title, rule, *cells)])
    return [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
