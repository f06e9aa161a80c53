"""The command line, and the help that explains the method."""

import argparse
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from .proxies import PEERS
from .scenarios import SCENARIOS, Scenario

_DESCRIPTION = """\
Measures the CPU time that Gunwale and its peers spend on a request, on loopback.
The table goes to standard output and progress to standard error.
"""

_EPILOG = """\
scenarios:
{scenarios}

method:
  The proxy has one worker, pinned to one CPU. The load generator (h2load) and
  the backend (nginx) share the other cores. In each round every proxy takes a
  turn, and the order rotates. A turn has four steps:

  1. Start the proxy afresh.
  2. Check that it does the same work as the others: it routes by host and path,
     replaces X-Forwarded-For, -Proto and -Host, makes an X-Request-Id, and
     speaks the scenario's protocol to the backend. All have timeouts, keep
     upstream connections alive without a request cap, and write no access log.
  3. Warm it up, and learn from that how many requests will take --seconds.
  4. Send that many as fast as they are answered. Before and after, read the
     kernel's nanosecond CPU clock (user plus system, every thread) of each of
     the proxy's processes. Divide the difference by the number of requests.

  The figure includes opening the scenario's few client connections, and the
  kernel's loopback work that runs on the proxy's time. The report has the
  median of the rounds, their range and their spread (range over median). The
  ratio is Gunwale's median over the lowest peer's: under 1, Gunwale is cheaper.
  Batching depends on timing, so use a quiet machine and compare only figures
  from one run.

  The run fails if a request fails, the bytes received are not exactly those
  expected, or TLS is not 1.3 with AES-128-GCM and X25519. The certificate is
  P-256. The peers' settings are in benches/comparelib/configs.

needs:
  Two CPUs, h2load, openssl and haproxy (on Debian: apt-get install
  nghttp2-client openssl haproxy), and micromamba, with which the first run
  installs conda-forge's nginx under $XDG_CACHE_HOME/gunwale or ~/.cache/gunwale.

examples:
  benches/compare --json figures.json
  benches/compare --peers none --gunwale before=/tmp/old --gunwale after=/tmp/new

exit status: 0 measured, 1 the run failed, 2 wrong usage or a missing tool
"""

_MAX_SECONDS = 600


@dataclass(frozen=True)
class Options:
    scenarios: list[Scenario]
    peers: list[str]
    builds: dict[str, Path | None]
    """Gunwale binaries by label. None is to be built from this checkout."""
    rounds: int
    seconds: float
    json: Path | None


def parse() -> Options:
    parser = _parser()
    args = parser.parse_args()
    default = [] if args.peers_only else [("gunwale", None)]
    builds: dict[str, Path | None] = {}
    for label, path in args.gunwale or default:
        if label in builds or label in PEERS:
            parser.error(f"the label {label!r} is taken: use --gunwale LABEL=PATH")
        builds[label] = path
    if not args.scenarios or not (builds or args.peers):
        parser.error("nothing to measure")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0 < args.seconds <= _MAX_SECONDS:
        parser.error(f"--seconds must be above 0 and at most {_MAX_SECONDS}")
    scenarios = [SCENARIOS[name] for name in args.scenarios]
    return Options(scenarios, args.peers, builds, args.rounds, args.seconds, args.json)


def _parser() -> argparse.ArgumentParser:
    scenarios = "\n".join(f"  {s.name:<8}{s.describe()}" for s in SCENARIOS.values())
    parser = argparse.ArgumentParser(
        prog="benches/compare",
        description=_DESCRIPTION,
        epilog=_EPILOG.format(scenarios=scenarios),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--scenarios",
        type=_names_from(SCENARIOS),
        default=list(SCENARIOS),
        metavar="NAME,...",
        help="from the list below (default: all)",
    )
    parser.add_argument(
        "--peers",
        type=_names_from(PEERS),
        default=list(PEERS),
        metavar="NAME,...",
        help=f"from {', '.join(PEERS)}; or none (default: all)",
    )
    ours = parser.add_mutually_exclusive_group()
    ours.add_argument(
        "--gunwale",
        type=_labelled_binary,
        action="append",
        metavar="[LABEL=]PATH",
        help="measure this binary; repeatable (default: cargo build --release)",
    )
    ours.add_argument("--peers-only", action="store_true", help="leave Gunwale out")
    parser.add_argument(
        "--rounds", type=int, default=5, metavar="N", help="turns each (default: 5)"
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=3.0,
        metavar="S",
        help="rough length of a turn's measured part (default: 3)",
    )
    parser.add_argument(
        "--json",
        type=_writable_file,
        metavar="FILE",
        help="also write the report here, with every round's figures",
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


def _labelled_binary(text: str) -> tuple[str, Path]:
    labelled = re.fullmatch(r"([^=/]+)=(.+)", text)
    label, name = labelled.groups() if labelled else ("gunwale", text)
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
