"""Runs the faults and the floods together, and judges what the well-behaved tenant saw."""

import asyncio
import itertools
import multiprocessing
import os
import resource
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path

from comparelib import loopback
from comparelib.errors import RunError
from comparelib.process import Server, serve
from comparelib.scenarios import KIB
from comparelib.site import LOOPBACK

from . import floods, pods, site
from .callers import Call, Caller

_LIMIT_MIB = 256
_DESCRIPTORS = 10_000
_HEALTHY_SECONDS, _FAILING_SECONDS = 40, 35
# A request that starts this long before a fault may still be in flight.
_IN_FLIGHT_SECONDS = 2
# How long an old pod keeps serving after it has left its EndpointSlice.
_TERMINATION_SECONDS = 2
_PROBE_SECONDS = 1
_METRICS = ("gunwale_shed_total", "gunwale_table_swaps_total")


@dataclass
class _Record:
    faults: list[float] = field(default_factory=list)
    probe_seconds: list[float] = field(default_factory=list)
    scrapes: int = 0


def run(binary: Path, folder: Path, seconds: int, compat: bool) -> list[str]:
    """Call this only in a network namespace of the run's own."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    manifests = site.Site(folder)
    command = [
        *("/bin/sh", "-c", f'ulimit -n {_DESCRIPTORS} && exec "$0" "$@"'),
        *(str(binary), "ingress", f"--from={manifests.manifests}", "--workers=2"),
        *(f"--http={LOOPBACK}:{site.HTTP}", f"--admin={LOOPBACK}:{site.ADMIN}"),
        *(f"--max-memory={_LIMIT_MIB}MiB", "--zone-aware", "--zone=near"),
        *("--drain-delay=0s", "--drain-timeout=1s"),
    ]
    if compat:
        command += ["--compat=ingress-nginx", "--configmap=edge/settings"]
        command += ["--watch-ingress-without-class"]
    cpus = frozenset(os.sched_getaffinity(0))
    with (
        pods.start(folder) as all_pods,
        serve("Gunwale", command, cpus, folder / "log", Path(os.devnull)) as proxy,
    ):
        proxy.wait_until(lambda: loopback.accepts(site.ADMIN) and _is_ready())
        for host in site.QUIET_HOSTS:
            loopback.request(site.HTTP, "/small", {"host": host})
        before = _status(proxy, "VmRSS")
        flooding = multiprocessing.Process(target=_flood, args=[seconds], daemon=True)
        flooding.start()
        callers, record = [Caller(name) for name in site.GOOD], _Record()
        try:
            asyncio.run(_endure(proxy, manifests, all_pods, callers, record, seconds))
            if flooding.exitcode is not None:
                raise RunError("the floods ended early")
        finally:
            flooding.kill()
        time.sleep(5)
        print(
            f"Resident MiB: {before:.0f} at the start, {_status(proxy, 'VmHWM'):.0f} at "
            f"the peak, and {_status(proxy, 'VmRSS'):.0f} five seconds after the end."
        )
        return _report(callers, record)


def _flood(seconds: int) -> None:
    asyncio.run(floods.run(seconds + 60))


def _is_ready() -> bool:
    return loopback.request(site.ADMIN, "/readyz")[0] == 200


def _status(proxy: Server, name: str) -> float:
    text = Path(f"/proc/{proxy.child.pid}/status").read_text()
    return int(text.split(f"{name}:")[1].split()[0]) / KIB


async def _endure(
    proxy: Server,
    manifests: site.Site,
    all_pods: pods.Pods,
    callers: list[Caller],
    record: _Record,
    seconds: int,
) -> None:
    async def watch_memory() -> None:
        while proxy.child.poll() is None:
            # The kernel keeps the peak, so no moment between two looks is missed.
            if (peak := _status(proxy, "VmHWM")) > _LIMIT_MIB:
                raise RunError(f"the proxy took {peak:.0f} MiB")
            await asyncio.sleep(0.1)
        raise RunError(f"the proxy exited with status {proxy.child.returncode}")

    async def fail_pods() -> None:
        while True:
            await asyncio.sleep(_HEALTHY_SECONDS)
            record.faults.append(time.monotonic())
            await asyncio.to_thread(all_pods.fail)
            await asyncio.sleep(_FAILING_SECONDS)
            await asyncio.to_thread(all_pods.recover)

    async def edit_manifests() -> None:
        for edit in itertools.count(1):
            await asyncio.to_thread(manifests.write_huge_objects, edit)
            await asyncio.sleep(0.1)
            manifests.move_to(site.MOVING[edit % 2])
            await asyncio.sleep(_TERMINATION_SECONDS)
            await asyncio.to_thread(all_pods.delete, site.MOVING[1 - edit % 2])
            await asyncio.sleep(15)
            await asyncio.to_thread(all_pods.restore_deleted)

    async def scrape() -> None:
        while True:
            await asyncio.sleep(15)
            status, _ = await asyncio.to_thread(
                loopback.request, site.ADMIN, "/metrics"
            )
            if status != 200:
                raise RunError(f"a scrape got {status}")
            record.scrapes += 1

    async def probe() -> None:
        while True:
            started = time.monotonic()
            if not await asyncio.to_thread(_is_ready):
                raise RunError("the proxy became unready")
            record.probe_seconds.append(time.monotonic() - started)
            await asyncio.sleep(0.5)

    jobs = [watch_memory(), fail_pods(), edit_manifests(), scrape(), probe()]
    tasks = [asyncio.create_task(job) for job in jobs + [c.run() for c in callers]]
    ended, _ = await asyncio.wait(
        tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED
    )
    for task in ended:
        task.result()


def _report(callers: list[Caller], record: _Record) -> list[str]:
    page = loopback.request(site.ADMIN, "/metrics")[1].decode().splitlines()
    print(*(line for line in page if line.startswith(_METRICS)), sep="\n")
    refused = sum(int(line.split()[-1]) for line in page if '"overloaded"' in line)
    slowest_probe = max(record.probe_seconds)
    print(
        f"{refused:,} requests were shed. Pods failed {len(record.faults)} times. "
        f"{record.scrapes} scrapes passed. The slowest probe took {slowest_probe:.2f} s.\n"
    )
    failures = [] if refused else ["the floods put the proxy under no pressure"]
    if slowest_probe > _PROBE_SECONDS:
        failures.append("a readiness probe missed its timeout")
    print("| Service | Requests | Failed | Last failure after a fault, s | p99, ms |")
    print("|---|--:|--:|--:|--:|")
    for caller in callers:
        failures += _judge(caller, record.faults)
    return failures


def _judge(caller: Caller, faults: list[float]) -> list[str]:
    def since_fault(call: Call) -> float:
        earlier = (at for at in faults if at <= call.started + _IN_FLIGHT_SECONDS)
        return call.started - max(earlier, default=-float("inf"))

    name, calls = caller.service, caller.calls
    failed = [call for call in calls if call.result != "200"]
    allowed = site.GOOD[name].detection_seconds
    latest = f"{max(map(since_fault, failed)):.1f}" if failed and allowed else ""
    times = [call.seconds for call in calls if call.result == "200"] + [0.0, 0.0]
    p99 = statistics.quantiles(times, n=100)[-1] * 1000
    print(f"| {name} | {len(calls):,} | {len(failed):,} | {latest} | {p99:.0f} |")

    failures = []
    if name == "throttled":
        throttled = sum(call.result == "429" for call in failed)
        failed = [call for call in failed if call.result != "429"]
        if throttled * 4 >= len(calls):
            failures.append("the throttling pod got its full share")
    if lost := [call for call in failed if not allowed or since_fault(call) > allowed]:
        results = sorted({call.result for call in lost})
        failures.append(f"{name} lost {len(lost)} requests: {', '.join(results)}")
    return failures
