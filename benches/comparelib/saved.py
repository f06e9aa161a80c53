"""Runs as JSON, written and read back."""

import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .errors import SetupError
from .machine import Machine
from .results import Metric, Result, Role, Run, Series, metrics_of
from .scenarios import SCENARIOS


def text(runs: list[Run]) -> str:
    documents = [
        asdict(replace(run, results=[]))
        | {"results": [_result_json(result) for result in run.results]}
        for run in runs
    ]
    return json.dumps({"runs": documents}, indent=2) + "\n"


def merge(files: list[Path]) -> list[Run]:
    """The runs in the files. A scenario measured twice keeps its last result."""
    runs = [run for file in files for run in _read(file)]
    last = {result.scenario.name: result for run in runs for result in run.results}
    return [
        replace(run, results=kept)
        for run in runs
        if (kept := [r for r in run.results if last[r.scenario.name] is r])
    ]


def _result_json(result: Result) -> dict[str, object]:
    metrics = metrics_of(result.scenario)
    return {
        "scenario": result.scenario.name,
        "title": result.scenario.title,
        "target": asdict(result.scenario.target),
        "note": result.note,
        "series": [
            asdict(series) | {m.key: _summary_json(result, series, m) for m in metrics}
            for series in result.series
        ],
    }


def _summary_json(result: Result, series: Series, metric: Metric) -> dict[str, object]:
    """For other readers: `merge` works these out again from the rounds."""
    summary: dict[str, object] = asdict(series.summary(metric))
    if series.role is Role.GUNWALE and (
        verdict := result.judge(series, metric, result.scenario.target)
    ):
        summary["against"] = verdict.against
        summary["ratio"] = verdict.ratio
        summary["outcome"] = verdict.outcome
    return summary


def _read(file: Path) -> list[Run]:
    try:
        runs = [_run(run) for run in json.loads(file.read_bytes())["runs"]]
        if not any(run.results for run in runs):
            raise ValueError("it has no results")
    except OSError as error:
        raise SetupError(f"cannot read {file}: {error.strerror}") from None
    except KeyError as error:
        raise SetupError(f"{file}: {error} is missing or unknown") from None
    except (ValueError, TypeError) as error:
        raise SetupError(f"{file} is not from --json: {error}") from None
    return runs


def _run(saved: dict[str, Any]) -> Run:
    return Run(
        Machine(**saved["machine"]),
        dict(saved["versions"]),
        dict(saved["tools"]),
        int(saved["rounds"]),
        float(saved["seconds"]),
        str(saved["started"]),
        [_result(result) for result in saved["results"]],
    )


def _result(saved: dict[str, Any]) -> Result:
    scenario = SCENARIOS[saved["scenario"]]
    series = [
        Series(str(each["label"]), Role(each["role"]), each["rounds"])
        for each in saved["series"]
    ]
    figures = [
        [r[m.key] for r in s.rounds] for s in series for m in metrics_of(scenario)
    ]
    if not figures or not all(row and all(map(math.isfinite, row)) for row in figures):
        raise ValueError(f"{scenario.name} lacks figures")
    return Result(scenario, series, str(saved["note"]))
