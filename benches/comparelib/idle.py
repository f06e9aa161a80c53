"""Measures the memory that idle connections take."""

import time

from . import loopback
from .errors import RunError
from .results import GROWTH, TOTAL, Figures
from .rig import Entrant, Rig, Running
from .scenarios import MIB

# Memory hardly varies from round to round, and 10,000 handshakes take long.
MAX_ROUNDS = 2
_SETTLE_SECONDS = 1.0
_WARM_UP_CONNECTIONS = 32


def measure(rig: Rig, entrants: list[Entrant], backend_port: int, rounds: int) -> str:
    rounds = min(rounds, MAX_ROUNDS)
    for entrant in entrants * rounds:
        # Afresh each time, since a process keeps much of the memory that it frees.
        with rig.start(entrant, backend_port) as running, entrant.blamed():
            entrant.record(_hold(rig, running))
    return f"all still open when memory was read; rounds: {rounds}"


def _hold(rig: Rig, running: Running) -> Figures:
    setting, server = running.setting, running.server
    wanted = setting.scenario.connections
    rig.dialer.send(setting, _WARM_UP_CONNECTIONS)
    before = server.resident_bytes()
    with rig.dialer.hold(setting):
        time.sleep(_SETTLE_SECONDS)
        after = server.resident_bytes()
        if (held := loopback.established(setting.port)) != wanted:
            raise RunError(f"{held} connections are open, expected {wanted}")
    return {
        GROWTH.key: (after - before) / MIB,
        TOTAL.key: after / MIB,
        "open_connections": held,
    }
