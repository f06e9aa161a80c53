"""Wires the options to the rows and the rows to the report."""

import signal
import sys
import tempfile
from http.client import HTTPException
from pathlib import Path

from comparelib import tools
from comparelib.errors import RunError
from comparelib.process import exit_on_signals
from comparelib.proxies import gunwale

from . import chart, options, report, rows, testbed
from .proxies import Rig


def main() -> int:
    chosen = options.parse()
    exit_on_signals()
    try:
        with tempfile.TemporaryDirectory(prefix="gunwale-control-") as folder:
            measured = _measure(chosen, Path(folder))
        print(measured.table())
        if chosen.json:
            chosen.json.write_text(measured.to_json(), encoding="utf-8")
        if chosen.svg:
            chosen.svg.write_text(chart.draw(measured), encoding="utf-8")
    except (RunError, OSError, HTTPException) as error:
        print(f"control: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, RunError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0 if measured.meets_targets() else 1


def _measure(chosen: options.Options, folder: Path) -> report.Report:
    # Everything that can be missing is looked for before the long build.
    on_cluster = [row for row in chosen.rows if row in rows.ON_CLUSTER]
    if on_cluster:
        testbed.check()
    for row, tool in [("churn", "h2load"), ("shapes", "openssl")]:
        if row in chosen.rows:
            tools.find(tool)
    needs_traefik = chosen.with_traefik and rows.WITH_TRAEFIK.intersection(chosen.rows)
    traefik = tools.traefik() if needs_traefik else None
    nginx = tools.nginx()
    rig = Rig(folder, chosen.gunwale or gunwale.build(), nginx, traefik, chosen.rounds)

    measured = report.Report.begin(rig)
    if chosen.extend:
        measured.adopt(chosen.extend)
    if on_cluster:
        measured.rows |= testbed.measure(rig, on_cluster)
    for row, measure in rows.FROM_FILES.items():
        if row in chosen.rows:
            measured.rows[row] = measure(rig)
    return measured
