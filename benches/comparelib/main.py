"""Wires the options to the run and the run to the report."""

import signal
import sys
import tempfile
from pathlib import Path

from . import chart, machine, options, report, rounds, saved, tools
from .backend import Backend
from .dialer import Dialer
from .errors import RunError
from .h2load import H2load
from .process import exit_on_signals
from .proxies import PEERS, HAProxy, Proxy, gunwale
from .results import Run
from .rig import Rig
from .site import Certificate


def main() -> int:
    chosen = options.parse()
    exit_on_signals()
    try:
        if chosen.report:
            runs = saved.merge(chosen.report)
            _save(chosen, runs)
        else:
            with tempfile.TemporaryDirectory(prefix="gunwale-compare-") as folder:
                runs = [_compare(chosen, Path(folder))]
        print(report.tables(runs))
    except (RunError, OSError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, RunError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _compare(chosen: options.Options, folder: Path) -> Run:
    # Everything that can be missing is looked for before the long build.
    cpus = machine.divide_cpus()
    machine.allow_descriptors(max(s.max_connections for s in chosen.scenarios))
    h2load, dialer = H2load(cpus.load), Dialer(cpus.load)
    certificate = Certificate.generate(folder)
    peers = [peer for name in chosen.peers for peer in _peers(name, chosen)]
    backend = Backend(tools.nginx(), cpus.load)
    builds: list[Proxy] = [
        gunwale.Gunwale(label, path or gunwale.build())
        for label, path in chosen.builds.items()
    ]
    proxies = builds + peers

    run = Run(
        machine=machine.describe(cpus),
        versions={proxy.label: proxy.version() for proxy in proxies},
        tools={
            "generator": h2load.version(),
            "second generator": dialer.version(),
            "backend": backend.version(),
        },
        rounds=chosen.rounds,
        seconds=chosen.seconds,
    )
    rig = Rig(folder, cpus, certificate, backend, h2load, dialer)
    for index, scenario in enumerate(chosen.scenarios, 1):
        print(f"[{index}/{len(chosen.scenarios)}] {scenario.title}", file=sys.stderr)
        run.results.append(rounds.run(rig, scenario, proxies, run.rounds, run.seconds))
        # Now, so that a later failure does not lose what took minutes to measure.
        _save(chosen, [run])
    return run


def _peers(name: str, chosen: options.Options) -> list[Proxy]:
    if name == "haproxy" and chosen.haproxies:
        return [HAProxy(label, path) for label, path in chosen.haproxies.items()]
    return [PEERS[name]()]


def _save(chosen: options.Options, runs: list[Run]) -> None:
    if chosen.json:
        chosen.json.write_text(saved.text(runs), encoding="utf-8")
    if chosen.svg:
        chosen.svg.write_text(chart.svg(runs), encoding="utf-8")
