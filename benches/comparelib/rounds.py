"""Measures one scenario, the proxies taking turns."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

from . import access_log, idle, sidecar
from .errors import RunError
from .proxies import Proxy
from .results import PERCENTILES, Result, Role, Series, metrics_of
from .rig import Entrant, Rig, Running
from .scenarios import Load, Scenario
from .transfers import measure as transfers

_Turn = TypeVar("_Turn")

_WARM_UP_SECONDS = 0.4
_TURN_SECONDS = 0.4
# Longer, since the start and the end of each are left out.
_FIXED_RATE_TURN_SECONDS = 1.0


def run(
    rig: Rig, scenario: Scenario, proxies: list[Proxy], rounds: int, seconds: float
) -> Result:
    entrants = list(_entrants(scenario, proxies))
    # A tail, and a difference of a few percent, take longer to show.
    if scenario.load in (Load.FIXED_RATE, Load.THROUGHPUT) or scenario.baseline_name:
        seconds *= 2
    if scenario.sender:
        note = transfers.run(rig, entrants, rounds, seconds)
        return Result(scenario, [entrant.series for entrant in entrants], note)
    with ExitStack() as stack:
        port = stack.enter_context(rig.backend.serve(scenario, rig.new_folder()))
        if scenario.load is Load.IDLE:
            note = idle.measure(rig, entrants, port, rounds)
        elif scenario.load in (Load.START, Load.FOOTPRINT):
            note = sidecar.measure(rig, entrants, port, rounds)
        else:
            lanes = [
                _Lane(rig, stack.enter_context(rig.start(e, port))) for e in entrants
            ]
            for lane in lanes:
                lane.warm_up()
            measure = _latency if scenario.load is Load.FIXED_RATE else _cpu
            note = measure(lanes, rounds, seconds)
    return Result(scenario, [entrant.series for entrant in entrants], note)


def _entrants(scenario: Scenario, proxies: list[Proxy]) -> Iterator[Entrant]:
    for proxy in proxies:
        if not proxy.is_peer:
            yield Entrant(proxy, scenario, Series(proxy.label, Role.GUNWALE))
            if scenario.baseline_name:
                series = Series(proxy.label, Role.BASELINE)
                yield Entrant(proxy, scenario.baseline(), series)
        elif scenario.admits(proxy.product):
            yield Entrant(proxy, scenario, Series(proxy.label, Role.PEER))


@dataclass(frozen=True)
class _Spent:
    requests: int
    seconds: float
    cpu_us: float


@dataclass
class _Lane:
    """A running proxy, and the load that is sent to it."""

    rig: Rig
    running: Running
    sent: int = 0
    capacity: float = 0
    """Requests a second in its latest turn."""

    def warm_up(self) -> None:
        scenario = self.running.setting.scenario
        deadline = time.monotonic() + _WARM_UP_SECONDS
        # Every route and token is used once, since its first request sets things up.
        self._send(max(4 * scenario.in_flight, scenario.routes, scenario.tokens))
        self.flat_out(_WARM_UP_SECONDS / 4)
        while time.monotonic() < deadline:
            self.flat_out(_WARM_UP_SECONDS / 2)

    def flat_out(self, seconds: float) -> _Spent:
        in_flight = self.running.setting.scenario.in_flight
        return self._send(max(round(self.capacity * seconds), in_flight))

    def at_rate(self, rate: int, seconds: float) -> list[int]:
        with self.running.entrant.blamed():
            return self.rig.h2load.latencies(self.running.setting, rate, seconds)

    def _send(self, requests: int) -> _Spent:
        setting = self.running.setting
        plain = setting.scenario.load in (Load.REQUESTS, Load.FIXED_RATE)
        generator = self.rig.h2load if plain else self.rig.dialer
        with self.running.entrant.blamed():
            before = self.running.cpu_nanoseconds()
            self.capacity = generator.send(setting, requests)
            after = self.running.cpu_nanoseconds()
            if not before.keys() <= after.keys():
                raise RunError("one of its processes ended, so its CPU time is unknown")
        self.sent += requests
        cpu_us = (sum(after.values()) - sum(before.values())) / 1000
        return _Spent(requests, requests / self.capacity, cpu_us)


def _cpu(lanes: list[_Lane], rounds: int, seconds: float) -> str:
    for entrant, turns in _alternate(
        lanes, rounds, seconds, _TURN_SECONDS, _Lane.flat_out
    ):
        [metric] = metrics_of(entrant.scenario)
        requests = sum(turn.requests for turn in turns)
        entrant.record(
            {
                metric.key: sum(turn.cpu_us for turn in turns) / requests,
                "requests": requests,
                "requests_per_second": requests / sum(turn.seconds for turn in turns),
            }
        )
    logging = [lane for lane in lanes if lane.running.setting.scenario.access_log]
    for lane in logging:
        with lane.running.entrant.blamed():
            access_log.check(lane.running.setting.access_log, lane.sent)
    lines = sum(lane.sent for lane in logging)
    return f"{lines:,} lines in the file for as many requests" if lines else ""


def _latency(lanes: list[_Lane], rounds: int, seconds: float) -> str:
    peers = [lane for lane in lanes if lane.running.entrant.proxy.is_peer]
    capacities = {
        # The best of three, since noise only ever lowers a capacity.
        lane.running.entrant.proxy.label: max(
            turn.requests / turn.seconds
            for turn in map(lane.flat_out, [_TURN_SECONDS] * 3)
        )
        for lane in peers or lanes
    }
    slowest = min(capacities, key=capacities.__getitem__)
    rate = math.ceil(capacities[slowest] / 2)

    def take(lane: _Lane, length: float) -> list[int]:
        return lane.at_rate(rate, length)

    for lane in lanes:
        take(lane, _WARM_UP_SECONDS / 2)

    for entrant, turns in _alternate(
        lanes, rounds, seconds, _FIXED_RATE_TURN_SECONDS, take
    ):
        times = sorted(each for turn in turns for each in turn)
        ranks = {m.key: math.ceil(q * len(times)) - 1 for m, q in PERCENTILES.items()}
        entrant.record(
            {key: times[rank] for key, rank in ranks.items()}
            | {"requests": len(times), "requests_per_second": rate}
        )
    return f"{rate:,} requests a second, half of what {slowest} could take"


def _alternate(
    lanes: list[_Lane],
    rounds: int,
    seconds: float,
    longest_turn: float,
    take: Callable[[_Lane, float], _Turn],
) -> Iterator[tuple[Entrant, list[_Turn]]]:
    """Yields each proxy's turns of each round. Short turns share out the noise."""
    passes = math.ceil(seconds / longest_turn)
    order = list(range(len(lanes)))
    for _ in range(rounds):
        turns: list[list[_Turn]] = [[] for _ in lanes]
        for _ in range(passes):
            for index in order:
                turns[index].append(take(lanes[index], seconds / passes))
            order.append(order.pop(0))
        yield from zip((lane.running.entrant for lane in lanes), turns, strict=True)
