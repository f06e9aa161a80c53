"""Wires the options to the rows and the rows to the report."""

import signal
import sys
import tempfile
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path

from comparelib import tools
from comparelib.errors import RunError
from comparelib.process import exit_on_signals
from comparelib.proxies import gunwale

from . import chart, options, report, rows, testbed
from .figures import Result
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
    on_cluster = {
        kind: wanted
        for kind, known in rows.ON_CLUSTER.items()
        if (wanted := [row for row in known if row in chosen.rows])
    }
    if on_cluster:
        testbed.check()
    for row, tool in rows.TOOLS.items():
        if row in chosen.rows:
            tools.find(tool)
    needs_traefik = chosen.with_traefik and rows.WITH_TRAEFIK.intersection(chosen.rows)
    traefik = tools.traefik() if needs_traefik else None
    nginx = tools.nginx()
    crds = testbed.gateway_crds() if "HTTPRoute" in on_cluster else None
    binary = chosen.gunwale or gunwale.build()
    rig = Rig(folder, binary, nginx, traefik, chosen.rounds, crds)

    measured = report.Report.begin(rig)
    if chosen.extend:
        measured.adopt(chosen.extend)
    results: dict[str, Result] = {}
    for kind, wanted in on_cluster.items():
        # The peer is set up for Ingresses alone.
        its_rig = rig if kind == "Ingress" else replace(rig, traefik=None)
        results |= testbed.measure(its_rig, kind, wanted)
    measured.rows |= rows.compare_kinds(results)
    for row, measure in rows.FROM_FILES.items():
        if row in chosen.rows:
            measured.rows[row] = measure(rig)
    return measured
