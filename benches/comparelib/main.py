"""Wires the options to the run and the run to the report."""

import signal
import sys
import tempfile
from pathlib import Path

from . import machine, options, report, rounds, tools
from .backend import Backend
from .errors import RunError
from .h2load import H2load
from .process import exit_on_signals
from .proxies import PEERS, Proxy, gunwale
from .site import Certificate


def main() -> int:
    chosen = options.parse()
    exit_on_signals()
    try:
        with tempfile.TemporaryDirectory(prefix="gunwale-compare-") as folder:
            _compare(chosen, Path(folder))
    except (RunError, OSError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, RunError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _compare(chosen: options.Options, folder: Path) -> None:
    # Everything that can be missing is looked for before the long build.
    cpus = machine.divide_cpus()
    generator = H2load(cpus.load)
    certificate = Certificate.generate(folder)
    peers = [PEERS[name]() for name in chosen.peers]
    backend = Backend(tools.nginx(), cpus.load)
    builds: list[Proxy] = [
        gunwale.Gunwale(label, path or gunwale.build())
        for label, path in chosen.builds.items()
    ]
    proxies = builds + peers

    header = report.Header(
        machine=machine.describe(cpus),
        versions={proxy.label: proxy.version() for proxy in proxies},
        tools={"generator": generator.version(), "backend": backend.version()},
        rounds=chosen.rounds,
        seconds=chosen.seconds,
    )
    rig = rounds.Rig(folder, cpus, certificate, backend, generator)
    results = [
        rounds.run(rig, scenario, proxies, chosen.rounds, chosen.seconds)
        for scenario in chosen.scenarios
    ]

    print(report.table(header, results))
    if chosen.json:
        chosen.json.write_text(report.json_text(header, results), encoding="utf-8")
