"""The results as Markdown, aligned so that it also reads well in a terminal."""

from .results import Metric, Result, Role, Run, Series, Summary, metrics_of
from .scenarios import SCENARIOS
from .targets import ABSOLUTE, BASELINE, Target


def tables(runs: list[Run]) -> str:
    results = in_order(runs)
    parts = [_figures(results), _verdicts(results), *map(_circumstances, runs)]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def in_order(runs: list[Run]) -> list[Result]:
    found = {result.scenario.name: result for run in runs for result in run.results}
    return [found[name] for name in SCENARIOS if name in found]


def number(value: float) -> str:
    return f"{value:.1f}" if abs(value) < 100 else f"{value:,.0f}"


def _figures(results: list[Result]) -> list[str]:
    labels = list(dict.fromkeys(s.label for result in results for s in result.series))
    rows = [["Scenario", "Median (range)", *labels]]
    for result in results:
        scenario = result.scenario
        sides = {scenario.name: [s for s in result.series if s.role != Role.BASELINE]}
        if baselines := [s for s in result.series if s.role == Role.BASELINE]:
            sides[f"{scenario.name}: {scenario.baseline_name}"] = baselines
        for metric in metrics_of(scenario):
            for name, side in sides.items():
                cells = {s.label: _with_range(s.summary(metric)) for s in side}
                rows.append([name, metric.title, *(cells.get(x, "") for x in labels)])
    return align(rows, right=range(2, len(rows[0])))


def _with_range(summary: Summary) -> str:
    if summary.min == summary.max:
        return number(summary.median)
    return f"{number(summary.median)} ({number(summary.min)}-{number(summary.max)})"


def _verdicts(results: list[Result]) -> list[str]:
    titles = ["Scenario", "Figure", "Build", "Against", "Ratio", "Target", "Result"]
    rows = [
        _verdict_row(result, metric, build)
        for result in results
        for metric in metrics_of(result.scenario)
        for build in result.builds
    ]
    return align([[*titles, "Aim"], *rows], right=range(4, 5)) if rows else []


def _verdict_row(result: Result, metric: Metric, build: Series) -> list[str]:
    scenario = result.scenario

    def wording(target: Target) -> str:
        if target.against == ABSOLUTE:
            return f"≤ {target.limit:g}"
        own = target.against == BASELINE
        return f"≤ {target.limit:.2f} × {scenario.baseline_name if own else target.against}"

    verdict = result.judge(build, metric, scenario.target)
    aim = ""
    if scenario.aim and (aimed := result.judge(build, metric, scenario.aim)):
        aim = f"{wording(scenario.aim)}: {aimed.outcome} ({aimed.ratio:.2f})"
    return [
        scenario.name,
        metric.title,
        build.label,
        verdict.against if verdict else "",
        f"{verdict.ratio:.2f}" if verdict else "",
        wording(scenario.target),
        verdict.outcome if verdict else "not compared",
        aim,
    ]


def _circumstances(run: Run) -> list[str]:
    machine = run.machine
    return [
        f"Run of {run.started}, --rounds {run.rounds} --seconds {run.seconds:g}:",
        "",
        *(
            f"- {r.scenario.name}: {'; '.join(filter(None, [r.scenario.title, r.note]))}"
            for r in run.results
        ),
        f"- Proxies: {', '.join(f'{k} {v}' for k, v in run.versions.items())}",
        f"- Load: {', '.join(f'{v} as {k}' for k, v in run.tools.items())}",
        f"- Machine: {machine.cpu_count} x {machine.cpu}, {machine.kernel}",
        f"- Load average at the start: {machine.load_average_at_start}",
    ]


def align(rows: list[list[str]], right: range) -> list[str]:
    columns = []
    for index, (title, *cells) in enumerate(zip(*rows, strict=True)):
        width = max(map(len, [title, *cells]))
        pad, end = (str.rjust, ":") if index in right else (str.ljust, "-")
        rule = end.rjust(width, "-")
        columns.append([pad(cell, width) for cell in (title, rule, *cells)])
    return [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
