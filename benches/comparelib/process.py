"""Child processes: pinned, timed, and never left behind."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .errors import RunError

Command = Sequence[str | Path]
Cpus = frozenset[int]

_PR_SET_PDEATHSIG = 1
_CPUCLOCK_SCHED = 2
_READY_SECONDS = 20
_STOP_SECONDS = 3
_LIBC = ctypes.CDLL(None)


def exit_on_signals() -> None:
    """Makes termination unwind the stack, as Ctrl-C does, so that clean-up runs."""
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def output_of(
    command: Command,
    *,
    cpus: Cpus | None = None,
    timeout: float = 30,
    show_stderr: bool = False,
    name: str | None = None,
) -> str:
    """Runs a command to its end and returns what it printed."""
    name = name or Path(command[0]).name
    stderr = None if show_stderr else subprocess.STDOUT
    with _spawn(command, cpus, subprocess.PIPE, stderr) as child:
        try:
            printed = child.communicate(timeout=timeout)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise RunError(f"{name} did not finish in {timeout:.0f} s") from None
    if child.returncode != 0:
        detail = "" if show_stderr else f":\n{_tail(printed)}"
        raise RunError(f"{name} exited with status {child.returncode}{detail}")
    return printed


@dataclass(frozen=True)
class Server:
    child: subprocess.Popen[bytes]

    def wait_until(
        self,
        ready: Callable[[], bool],
        seconds: float = _READY_SECONDS,
        pause: float = 0.02,
    ) -> None:
        deadline = time.monotonic() + seconds
        while self.child.poll() is None:
            if ready():
                return
            if time.monotonic() > deadline:
                raise RunError(f"not ready after {seconds:g} s")
            time.sleep(pause)
        raise RunError(f"exited with status {self.child.returncode} while starting")

    def cpu_nanoseconds(self) -> dict[int, int]:
        """User plus system time of each of its processes, ended threads included."""
        # This is clock_getcpuclockid(3). The times in /proc come in 10 ms ticks.
        return {
            pid: time.clock_gettime_ns(~pid << 3 | _CPUCLOCK_SCHED)
            for pid in _session_members(self.child.pid)
        }

    def resident_bytes(self, kind: str = "Rss") -> int:
        """The sum over its processes. `Anonymous` leaves out the program's files."""
        # Unlike the counters in `statm`, these are exact.
        rollups = (
            Path(f"/proc/{pid}/smaps_rollup").read_text()
            for pid in _session_members(self.child.pid)
        )
        return sum(int(text.split(f"{kind}:")[1].split()[0]) * 1024 for text in rollups)


@contextmanager
def serve(
    name: str, command: Command, cpus: Cpus, log: Path, stdout: Path | None = None
) -> Iterator[Server]:
    """Runs a server during the block. A failure there gains the end of its log."""
    with (
        log.open("wb") as sink,
        stdout.open("wb") if stdout else nullcontext(sink) as output,
        _spawn(command, cpus, output, sink) as child,
    ):
        try:
            yield Server(child)
        except RunError as error:
            if logged := _tail(log.read_text(errors="replace")):
                raise RunError(f"{error}\n{name} logged:\n{logged}") from None
            raise


@contextmanager
def _spawn(
    command: Command,
    cpus: Cpus | None,
    stdout: int | IO[bytes],
    stderr: int | IO[bytes] | None,
) -> Iterator[subprocess.Popen[bytes]]:
    def prepare() -> None:
        # Covers our own death by SIGKILL, when no clean-up can run.
        _LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if cpus:
            os.sched_setaffinity(0, cpus)

    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        # Gunwale reads its flags from these too, which would change what is measured.
        env={k: v for k, v in os.environ.items() if not k.startswith("GUNWALE_")},
        start_new_session=True,
        preexec_fn=prepare,  # noqa: PLW1509 (this program has no threads)
    ) as child:
        try:
            yield child
        finally:
            _stop(child)


def _stop(child: subprocess.Popen[bytes]) -> None:
    try:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


def _session_members(leader: int) -> Iterator[int]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader:
                yield pid


def _tail(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines()[-10:])
