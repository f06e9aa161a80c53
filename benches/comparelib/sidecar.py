"""Measures what a sidecar costs each pod: its start, and its memory."""

from .results import START, TOTAL
from .rig import Entrant, Rig
from .scenarios import MIB, Load

_REQUESTS = 20_000


def measure(rig: Rig, entrants: list[Entrant], backend_port: int, rounds: int) -> str:
    for entrant in entrants:
        # Once unmeasured, so that no program is read from disk on the clock.
        with rig.start(entrant, backend_port):
            pass
    for entrant in entrants * rounds:
        with rig.start(entrant, backend_port) as running, entrant.blamed():
            if entrant.scenario.load is Load.START:
                entrant.record({START.key: running.seconds_to_serve * 1000})
            else:
                rig.h2load.send(running.setting, _REQUESTS)
                entrant.record({TOTAL.key: running.server.resident_bytes() / MIB})
    return "each round on a fresh process"
