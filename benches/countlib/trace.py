"""Reads lackey's log of every load and store, which is too large to keep."""

import fcntl
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

LINE_BYTES = 64
_PIPE_BYTES = 1 << 20
# We write these into the same pipe, so they fall in order among valgrind's lines.
_ROUND, _PAUSE, _END = b"@round", b"@pause", b"@end"


@dataclass
class Activity:
    """What one thread did in one round."""

    reads: dict[int, int] = field(default_factory=dict)
    """For each cache line, the first instruction that read it."""
    writes: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    """For each cache line, every instruction that wrote it."""
    events: Counter[str] = field(default_factory=Counter)


Round = dict[int, Activity]
"""By valgrind's number for the thread."""


class Trace:
    def __init__(self, pipe: Path) -> None:
        os.mkfifo(pipe)
        self._pipe = os.open(pipe, os.O_RDWR)
        fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.rounds: list[Round] = []
        """Complete once `reading` has ended."""

    @contextmanager
    def reading(self) -> Iterator[None]:
        with ThreadPoolExecutor(1) as pool:
            reader = pool.submit(self._read)
            try:
                yield
            finally:
                if not reader.done():
                    self._mark(_END)
                reader.result()
                os.close(self._pipe)

    @contextmanager
    def round(self) -> Iterator[None]:
        self._mark(_ROUND)
        yield
        self._mark(_PAUSE)

    def _mark(self, mark: bytes) -> None:
        os.write(self._pipe, b"\n" + mark + b"\n")

    def _chunks(self) -> Iterator[bytes]:
        """Each ends with a whole line."""
        rest = b""
        while True:
            received = os.read(self._pipe, _PIPE_BYTES)
            whole, _, rest = (rest + received).rpartition(b"\n")
            yield whole
            if len(received) < _PIPE_BYTES // 4:
                # Valgrind writes a line at a time. Waking for each would slow it.
                time.sleep(0.005)

    def _read(self) -> None:
        current: Round | None = None
        activity, thread, instruction = Activity(), 0, b""
        for chunk in self._chunks():
            if current is None and b"@" not in chunk and b"SCHED" not in chunk:
                continue
            for line in chunk.split(b"\n"):
                kind = line[:3]
                if kind == b"I  ":
                    instruction = line
                elif kind in (b" L ", b" S ", b" M "):
                    if current is not None:
                        _record(activity, line, instruction)
                elif line == _END:
                    return
                elif line == _PAUSE:
                    current = None
                elif line == _ROUND:
                    self.rounds.append(current := defaultdict(Activity))
                    activity = current[thread]
                elif b"acquired lock" in line:
                    # Valgrind runs one thread at a time: the holder of this lock.
                    thread = int(line.partition(b"SCHED[")[2].partition(b"]")[0])
                    if current is not None:
                        activity = current[thread]
                elif current is not None and b" sys_futex" in line:
                    activity.events["futex"] += 1


def _record(activity: Activity, access: bytes, instruction: bytes) -> None:
    address, _, size = access[3:].partition(b",")
    start = int(address, 16)
    code = int(instruction[3:].partition(b",")[0] or b"0", 16)
    activity.events["access"] += 1
    for line in range(start - start % LINE_BYTES, start + int(size), LINE_BYTES):
        if access.startswith(b" L"):
            activity.reads.setdefault(line, code)
        else:
            activity.writes[line].add(code)
