"""Finds the cache lines that one worker writes and the other touches."""

import sys
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypedDict

from comparelib import tools
from comparelib.errors import RunError
from comparelib.process import output_of
from comparelib.report import align
from comparelib.scenarios import Scenario

from . import links
from .rig import Rig, Running
from .symbols import Symbols
from .trace import Round, Trace

_WARM_UP_ROUNDS = 10
_CONTROL_ROUNDS = 6
_CONTROL = "control"
# It lowers a worker's count of open connections, which the first worker reads.
_KNOWN_WRITER = "connection_ended"
_RECURRING = 0.5


class SharedLine(TypedDict):
    address: str
    rounds: int
    recurring: bool
    written_by: list[str]
    touched_by: list[str]


class Window(TypedDict):
    name: str
    rounds: int
    accesses_per_request: float
    lines_written: int
    futex_calls_per_request: float
    shared: list[SharedLine]


def measure(rig: Rig, scenario: Scenario, rounds: int) -> list[Window]:
    """The scenario's window, then its control."""
    print(f"tracing {scenario.name}", file=sys.stderr)
    pipe = rig.new_folder() / "trace"
    lackey: list[str | Path] = [
        *("env", f"LD_PRELOAD={_build_kernel_random(pipe.parent)}"),
        *(tools.find("valgrind"), "--tool=lackey", "--basic-counts=no", "--vgdb=no"),
        *("--trace-mem=yes", "--trace-sched=yes", "--trace-syscalls=yes"),
        f"--log-file={pipe}",
    ]
    trace = Trace(pipe)
    with trace.reading(), rig.start(scenario, 2, lackey) as running:
        symbols = Symbols(running.server.child.pid, rig.binary)
        _drive(running, trace, rounds)
        # A traced shutdown is slow, and tells nothing.
        running.server.child.kill()
    return [
        _window(scenario.name, trace.rounds[:rounds], symbols),
        _window(f"{scenario.name} {_CONTROL}", trace.rounds[rounds:], symbols),
    ]


def table(windows: list[Window]) -> list[str]:
    titles = (
        "Window,Rounds,Accesses/request,Lines written,Shared,Occasional,Futex/request"
    )
    rows, details = [titles.split(",")], []
    for window in windows:
        recurring = sum(line["recurring"] for line in window["shared"])
        rows.append(
            [
                *(window["name"], str(window["rounds"])),
                f"{window['accesses_per_request']:,.0f}",
                *(str(window["lines_written"]), str(recurring)),
                str(len(window["shared"]) - recurring),
                f"{window['futex_calls_per_request']:.2f}",
            ]
        )
        for line in window["shared"]:
            if _is_control(window) and not _is_known(line):
                continue
            often = f"{line['rounds']} of {window['rounds']} rounds"
            details += ["", f"{window['name']}: line {line['address']}, {often}"]
            details += [f"  written by {site}" for site in line["written_by"]]
            details += [f"  touched by {site}" for site in line["touched_by"]]
    return align(rows, right=range(1, 7)) + details


def failures(windows: list[Window]) -> list[str]:
    found = []
    for window in windows:
        name = window["name"]
        if _is_control(window):
            if not any(map(_is_known, window["shared"])):
                found.append(f"{name}: missed the line that {_KNOWN_WRITER} writes")
            continue
        if any(line["recurring"] for line in window["shared"]):
            found.append(f"{name}: the workers share a written cache line")
        if window["futex_calls_per_request"] * 2 >= _RECURRING:
            found.append(f"{name}: requests make futex calls")
    return found


def _build_kernel_random(folder: Path) -> Path:
    source = Path(__file__).parent / "kernel_random.c"
    library = folder / "kernel_random.so"
    output_of([tools.find("cc"), "-shared", "-fPIC", "-o", library, source])
    return library


def _is_control(window: Window) -> bool:
    return window["name"].endswith(_CONTROL)


def _is_known(line: SharedLine) -> bool:
    return line["recurring"] and any(_KNOWN_WRITER in s for s in line["written_by"])


def _drive(running: Running, trace: Trace, rounds: int) -> None:
    setting = running.setting
    with ExitStack() as held:
        pair = [held.enter_context(closing(links.connect(setting))) for _ in range(2)]

        def take_turns() -> None:
            for link in pair:
                link.request()
                running.settle()

        for _ in range(_WARM_UP_ROUNDS):
            take_turns()
        if (counts := running.open_connections()) != [1, 1]:
            raise RunError(f"the workers have {counts} connections, expected one each")
        for _ in range(rounds):
            with trace.round():
                take_turns()
        for _ in range(_CONTROL_ROUNDS):
            with trace.round():
                # Without TLS, since a traced handshake takes seconds.
                visitors = [links.Http1(setting) for _ in range(2)]
                for visitor in visitors:
                    visitor.request()
                for visitor in visitors:
                    visitor.close()
                running.settle()


def _window(name: str, rounds: list[Round], symbols: Symbols) -> Window:
    first, second = _workers(rounds)
    times: Counter[int] = Counter()
    writers: dict[int, set[int]] = defaultdict(set)
    others: dict[int, set[int]] = defaultdict(set)
    for each in rounds:
        shared = set()
        for one, other in ((each[first], each[second]), (each[second], each[first])):
            for line in one.writes.keys() & (other.reads.keys() | other.writes.keys()):
                shared.add(line)
                writers[line] |= one.writes[line]
                others[line] |= other.writes.get(line) or {other.reads[line]}
        times.update(shared)
    names = symbols.describe(set().union(*writers.values(), *others.values()))
    turns = [each[thread] for each in rounds for thread in (first, second)]
    return Window(
        name=name,
        rounds=len(rounds),
        accesses_per_request=sum(t.events["access"] for t in turns) / len(turns),
        lines_written=len({line for turn in turns for line in turn.writes}),
        futex_calls_per_request=sum(t.events["futex"] for t in turns) / len(turns),
        shared=[
            SharedLine(
                address=hex(line),
                rounds=count,
                recurring=count >= _RECURRING * len(rounds),
                written_by=sorted(names[code] for code in writers[line]),
                touched_by=sorted(names[code] for code in others[line]),
            )
            for line, count in times.most_common()
        ],
    )


def _workers(rounds: list[Round]) -> list[int]:
    """The two threads that were at work in every round."""
    busy = [{t for t, activity in each.items() if activity.writes} for each in rounds]
    always = sorted(set.intersection(*busy))
    if len(always) != 2:
        raise RunError(f"{len(always)} threads ran in every round, expected two")
    return always
