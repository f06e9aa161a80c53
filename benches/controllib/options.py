"""The command line, and the help that explains the method."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

from .rows import GROUPS, NAMES

_DESCRIPTION = """\
Measures how soon Gunwale serves a change, and the memory that its routes take.
The table goes to standard output and progress to standard error.
"""

_EPILOG = """\
rows on a cluster:
  A real API server (tests/testbed/cluster up --api-only) holds 5,000 Ingresses,
  each with a host of its own, on 1,000 Services with three endpoints each.
  Only status pins anything. Gunwale has two workers and no access log. Traefik
  has both throttles, status writes, the version check and usage reports off. One
  proxy runs at a time, started afresh in each round.

  latency  Creates an Ingress for a new host, when the proxy is idle. The clock
           starts just before the POST is sent, on an open connection, and stops
           when a 200 from the backend has been read through the proxy. It is
           asked every 0.2 ms, or every 1% of the time so far if that is longer.
           A second figure starts when the POST's response has been read; a watcher
           may hear first, so it can be negative. The floor is the time until a
           plain watch gets the event, with no proxy running.
  memory   VmRSS once idle and after one request to each host, and VmHWM.
  churn    h2load sends 5,000 requests a second to 100 paths on 100 Services. For
           5 s, endpoints of those Services are replaced, 100 a second. In a second
           spell all those paths also move to other Services, 10 times a second.
           Replaced endpoints keep answering, as a draining pod does.
  secrets  Adds 300 MiB of Secrets that nothing refers to: 150 of Helm's, 125
           plain, and 25 with the copy that `kubectl apply` puts in an annotation.
           They are created while Gunwale runs, and then it is restarted.
  leader   As memory, after Gunwale has written the status of every Ingress.
  status   Gunwale serves for 5 s while another holds its Lease, and is then given
           it. The clock runs from its election until a watch has seen every
           status. Throughout, a Python client asks each host in turn, about every
           2 ms; a slower response also adds the waits of those that it held up.
           Gunwale, the client and the backend share one CPU, and the API server
           and etcd have the others, so only Gunwale's work can delay a request.

rows for Gateway API:
  httproute-latency, httproute-memory, httproute-churn, httproute-leader and
  httproute-status are those rows on a new cluster, with 5,000 HTTPRoutes on one
  Gateway in place of the Ingresses, and without Traefik. In --rows, `httproute`
  names all five and `ingress` their counterparts.

  The API server is slower to store an HTTPRoute, so latency is held to Ingress's
  by the time after the floor, when one run has both rows. An HTTPRoute has at
  most 16 rules, so churn's paths are in seven, and a write moves those of one.
  Statuses are cleared before each round of leader and status.

rows from files:
  The manifests are YAML, 100 objects to a file. A change renames a new version
  over one file. CPU is the process's user and system time until it is idle.

  files    5,000 and 50,000 Ingresses, five to a Service. Start-up lasts from
           starting the process to the first 200. The change is to one host. Its
           time includes the 30 ms for which a file must stay the same.
  shapes   1,000 and 10,000 of something on one Ingress, host, path, Service or
           Secret, and a change to what they share. A quadratic cost grows 100-fold.

needs:
  h2load and openssl (on Debian: apt-get install nghttp2-client openssl), and
  micromamba, with which the first run installs conda-forge's nginx and Traefik
  under $XDG_CACHE_HOME/gunwale or ~/.cache/gunwale. Rows on a cluster also need
  root, and `tests/testbed/cluster install`. Rows for Gateway API need go and jq,
  to fetch the standard channel's CRDs.

examples:
  benches/control --json control.json --svg control.svg
  benches/control --rows latency,memory --without-traefik --gunwale /tmp/new
  benches/control --rows ingress,httproute --without-traefik

exit status: 0 every target met, 1 one missed or the run failed, 2 wrong usage or
a missing tool
"""


@dataclass(frozen=True)
class Options:
    rows: list[str]
    gunwale: Path | None
    with_traefik: bool
    rounds: int
    extend: Path | None
    json: Path | None
    svg: Path | None


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="benches/control",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--rows", type=_rows, default=NAMES, metavar="NAME,...", help="default: all")
    add(
        "--gunwale", type=_binary, metavar="PATH", help="default: cargo build --release"
    )
    add(
        "--without-traefik",
        dest="with_traefik",
        action="store_false",
        help="leave the peer out",
    )
    add("--rounds", type=int, default=3, metavar="N", help="default: 3")
    add(
        "--extend",
        type=Path,
        metavar="FILE",
        help="keep this --json report's other rows",
    )
    add("--json", type=_writable, metavar="FILE", help="write every sample here")
    add("--svg", type=_writable, metavar="FILE", help="write a chart here")
    chosen = Options(**vars(parser.parse_args()))
    if chosen.rounds < 1:
        parser.error("--rounds must be at least 1")
    return chosen


def _rows(text: str) -> list[str]:
    chosen = [name.strip() for name in text.split(",")]
    for name in chosen:
        if name not in NAMES and name not in GROUPS:
            raise argparse.ArgumentTypeError(
                f"{name!r} is not one of {', '.join([*NAMES, *GROUPS])}"
            )
    chosen = [row for name in chosen for row in GROUPS.get(name, [name])]
    return [name for name in NAMES if name in chosen]


def _binary(text: str) -> Path:
    path = Path(text).expanduser().absolute()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an executable file")
    return path


def _writable(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write a file at {text!r}")
    return path
