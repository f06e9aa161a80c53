"""The command line. The rest of its help is in `help.txt`."""

import argparse
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .proxies import DEFAULT_PEERS, PEERS
from .scenarios import GROUPS, SCENARIOS, Scenario

_DESCRIPTION = """\
Measures the CPU time, latency and memory of Gunwale and its peers, on loopback.
The tables go to standard output and progress to standard error.
"""

_MAX_SECONDS = 600


@dataclass(frozen=True)
class Options:
    scenarios: list[Scenario]
    peers: list[str]
    haproxies: dict[str, Path]
    """HAProxy binaries by label. If empty, the installed HAProxy is used."""
    builds: dict[str, Path | None]
    """Gunwale binaries by label. None is to be built from this checkout."""
    rounds: int
    seconds: float
    json: Path | None
    svg: Path | None
    report: list[Path]
    """Saved runs to report on, instead of measuring."""


def parse() -> Options:
    parser = _parser()
    args = parser.parse_args()
    default = [] if args.peers_only else [("gunwale", None)]
    builds: dict[str, Path | None] = {}
    for label, path in args.gunwale or default:
        if label in builds or label in PEERS:
            parser.error(f"the label {label!r} is taken: use --gunwale LABEL=PATH")
        builds[label] = path
    haproxies: dict[str, Path] = {}
    for label, path in args.haproxy:
        if label in {*builds, *haproxies, *PEERS.keys() - {"haproxy"}}:
            parser.error(f"the label {label!r} is taken: use --haproxy LABEL=PATH")
        haproxies[label] = path
    if haproxies and "haproxy" not in args.peers:
        parser.error("--haproxy needs haproxy in --peers")
    names = (name for each in args.scenarios for name in GROUPS.get(each, [each]))
    scenarios = [SCENARIOS[name] for name in dict.fromkeys(names)]
    # Without Gunwale, some scenarios have no entrant.
    scenarios = [s for s in scenarios if builds or any(map(s.admits, args.peers))]
    if not scenarios or not (builds or args.peers):
        parser.error("nothing to measure")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0 < args.seconds <= _MAX_SECONDS:
        parser.error(f"--seconds must be above 0 and at most {_MAX_SECONDS}")
    return Options(
        scenarios,
        args.peers,
        haproxies,
        builds,
        args.rounds,
        args.seconds,
        args.json,
        args.svg,
        args.report,
    )


def _parser() -> argparse.ArgumentParser:
    scenarios = "\n".join(
        f"  {s.group:<10}{s.name:<23}{s.title}" for s in SCENARIOS.values()
    )
    epilog = Path(__file__).with_name("help.txt").read_text(encoding="utf-8")
    parser = argparse.ArgumentParser(
        prog="benches/compare",
        description=_DESCRIPTION,
        epilog=epilog.format(scenarios=scenarios),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--scenarios",
        type=_names_from(SCENARIOS | GROUPS),
        default=list(SCENARIOS),
        metavar="NAME,...",
        help="scenarios or groups from the list below (default: all)",
    )
    parser.add_argument(
        "--peers",
        type=_names_from(PEERS),
        default=DEFAULT_PEERS,
        metavar="NAME,...",
        help=f"from {', '.join(PEERS)}; or none (default: all but envoy)",
    )
    parser.add_argument(
        "--haproxy",
        type=partial(_labelled_binary, "haproxy"),
        action="append",
        default=[],
        metavar="[LABEL=]PATH",
        help="use this HAProxy binary; repeatable (default: the installed one)",
    )
    ours = parser.add_mutually_exclusive_group()
    ours.add_argument(
        "--gunwale",
        type=partial(_labelled_binary, "gunwale"),
        action="append",
        metavar="[LABEL=]PATH",
        help="measure this binary; repeatable (default: cargo build --release)",
    )
    ours.add_argument("--peers-only", action="store_true", help="leave Gunwale out")
    parser.add_argument(
        "--rounds",
        type=int,
        default=5,
        metavar="N",
        help="figures taken of each proxy (default: 5)",
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=1.5,
        metavar="S",
        help="roughly how long each proxy is measured in a round (default: 1.5)",
    )
    parser.add_argument(
        "--json",
        type=_writable_file,
        metavar="FILE",
        help="also write the report here, with every round's figures",
    )
    parser.add_argument(
        "--svg", type=_writable_file, metavar="FILE", help="also draw a chart here"
    )
    ours.add_argument(
        "--report",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="measure nothing: merge and report all that --json saved in these files;"
        " a later result for a scenario replaces an earlier one",
    )
    return parser


def _names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = [] if text == "none" else [name.strip() for name in text.split(",")]
        for name in chosen:
            if name not in known:
                raise argparse.ArgumentTypeError(
                    f"{name!r} is not one of {', '.join(known)}"
                )
        return list(dict.fromkeys(chosen))

    return names


def _labelled_binary(default_label: str, text: str) -> tuple[str, Path]:
    labelled = re.fullmatch(r"([^=/]+)=(.+)", text)
    label, name = labelled.groups() if labelled else (default_label, text)
    # The shell does not always expand a tilde that follows `=`.
    path = Path(os.path.expanduser(name)).absolute()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{name!r} is not an executable file")
    return label, path


def _writable_file(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write a file at {text!r}")
    return path
