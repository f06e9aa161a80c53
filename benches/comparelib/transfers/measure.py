"""Measures the memory that slow transfers take, and the speed of a distant one."""

import asyncio
import os
import time

from .. import loopback
from ..errors import RunError
from ..results import PER_MIB, PER_TRANSFER, Figures, Metric
from ..rig import Entrant, Rig, Running
from ..scenarios import KIB, MIB, Load
from .ends import Ends

_RATE = Metric("mib_per_second", "MiB/s")
_MAX_MEMORY_ROUNDS = 3
_TIME_LIMIT_SECONDS = 50
_WARM_UP_SECONDS = 0.1
_SETTLE_SECONDS = 1.0
# The buffers count as full once the bytes in them grow by less than this in a second.
_STEADY_GROWTH = 1.01


def run(rig: Rig, entrants: list[Entrant], rounds: int, seconds: float) -> str:
    timed = entrants[0].scenario.load is Load.THROUGHPUT
    if not timed:
        rounds = min(rounds, _MAX_MEMORY_ROUNDS)
    for entrant in entrants * rounds:
        [port] = loopback.free_ports(1)
        # Afresh each time, since a process keeps much of the memory that it frees.
        with rig.start(entrant, port) as running, entrant.blamed():
            entrant.record(_round(rig, running, seconds))
    if not timed:
        return f"every body arrived whole after memory was read; rounds: {rounds}"
    rates = (f"{e.proxy.label} {e.series.summary(_RATE).median:.1f}" for e in entrants)
    return f"{_RATE.title}: {', '.join(rates)}"


def _round(rig: Rig, running: Running, seconds: float) -> Figures:
    async def measure() -> Figures:
        async with (
            asyncio.timeout(_TIME_LIMIT_SECONDS + seconds),
            Ends.around(running.setting) as ends,
        ):
            # So that what only the first transfer needs is not counted.
            await ends.start([await ends.connect()])
            await asyncio.sleep(_WARM_UP_SECONDS)
            await ends.finish()
            if running.setting.scenario.load is Load.THROUGHPUT:
                return await _throughput(ends, seconds)
            return await _memory(ends, running)

    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, rig.cpus.load)
    try:
        return asyncio.run(measure())
    except TimeoutError:
        raise RunError("the transfers did not settle and finish in time") from None
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
        if not isinstance(first, RunError | OSError | EOFError):
            raise
        raise RunError(f"a transfer failed: {first}") from None
    finally:
        os.sched_setaffinity(0, allowed)


async def _throughput(ends: Ends, seconds: float) -> Figures:
    await ends.start([await ends.connect()])
    before, started = ends.received, time.monotonic()
    await asyncio.sleep(seconds)
    rate = (ends.received - before) / MIB / (time.monotonic() - started)
    await ends.finish()
    if not rate:
        raise RunError(f"nothing arrived in {seconds:g} s")
    return {PER_MIB.key: 1000 / rate, _RATE.key: rate}


async def _memory(ends: Ends, running: Running) -> Figures:
    count = running.setting.scenario.connections
    clients = [await ends.connect() for _ in range(count)]
    await asyncio.sleep(_SETTLE_SECONDS)
    before = running.server.resident_bytes("Anonymous")
    await ends.start(clients)
    earlier = 0
    while not earlier or ends.in_transit > earlier * _STEADY_GROWTH:
        earlier = ends.in_transit
        await asyncio.sleep(_SETTLE_SECONDS)
    growth = running.server.resident_bytes("Anonymous") - before
    in_transit = ends.in_transit
    await ends.finish()
    return {
        PER_TRANSFER.key: growth / KIB / count,
        "kib_in_transit_per_transfer": in_transit / KIB / count,
    }
