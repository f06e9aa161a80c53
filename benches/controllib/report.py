"""The results with their setting, as a table and as JSON."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from comparelib import machine, tools
from comparelib.errors import SetupError

from .figures import Figure, Result, Target, number
from .proxies import Rig, all_cpus
from .rows import NAMES


@dataclass
class Report:
    machine: str
    versions: dict[str, str]
    rows: dict[str, Result]

    @classmethod
    def begin(cls, rig: Rig) -> Self:
        host = machine.describe(machine.CpuPlan(all_cpus(), all_cpus()))
        digest = hashlib.sha256(rig.gunwale.read_bytes()).hexdigest()[:12]
        versions = {
            "Gunwale": f"{tools.version(rig.gunwale, '--version')} (sha256 {digest})"
        }
        if rig.traefik:
            versions["Traefik"] = tools.version(rig.traefik, "version")
        return cls(f"{host.cpu}, {host.cpu_count} CPUs, {host.kernel}", versions, {})

    def adopt(self, file: Path) -> None:
        """Takes over the rows of an earlier report."""
        try:
            earlier = json.loads(file.read_bytes())
            setting = earlier["machine"], earlier["versions"]["Gunwale"]
            rows = {
                row: Result.from_json(each) for row, each in earlier["rows"].items()
            }
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise SetupError(f"{file} is not a report from --json: {error}") from None
        if setting != (self.machine, self.versions["Gunwale"]):
            raise SetupError(f"{file} is from another machine or another binary")
        self.versions = earlier["versions"] | self.versions
        self.rows = rows | self.rows

    def results(self) -> dict[str, Result]:
        return {row: self.rows[row] for row in NAMES if row in self.rows}

    def meets_targets(self) -> bool:
        return all(t.is_met for result in self.rows.values() for t in result.targets)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"

    def table(self) -> str:
        lines = [self.machine, *(f"{name} {v}" for name, v in self.versions.items())]
        for row, result in self.results().items():
            cells = [(row, "median", "range (samples), or target")]
            cells += map(_figure, result.figures)
            cells += map(_target, result.targets)
            width = max(len(label) for label, _, _ in cells)
            lines += ["", *(f"{a:<{width}}  {b:>10}  {c}" for a, b, c in cells)]
        return "\n".join(lines)


def _figure(figure: Figure) -> tuple[str, str, str]:
    samples = figure.samples
    spread = f"{number(min(samples))} to {number(max(samples))} ({len(samples)})"
    return f"  {figure.label}", f"{number(figure.median)} {figure.unit}", spread


def _target(target: Target) -> tuple[str, str, str]:
    verdict = (
        f"at most {number(target.at_most)}: {'met' if target.is_met else 'MISSED'}"
    )
    return f"> {target.label}", f"{number(target.value)} {target.unit}", verdict
