"""Measures what a sidecar costs each pod: its start, and its memory."""

from .results import START, TOTAL, Metric
from .rig import Entrant, Rig
from .scenarios import MIB, Load

_REQUESTS = 20_000
_PRIVATE = Metric("anonymous_mib", "MiB that pods cannot share")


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
                kinds = {TOTAL.key: "Rss", _PRIVATE.key: "Anonymous"}
                read = running.server.resident_bytes
                entrant.record({key: read(kind) / MIB for key, kind in kinds.items()})
    if entrants[0].scenario.load is Load.START:
        return ""
    own = (f"{e.proxy.label} {e.series.summary(_PRIVATE).median:.1f}" for e in entrants)
    return f"{_PRIVATE.title}: {', '.join(own)}"
