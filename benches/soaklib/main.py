"""Runs the chosen checks, each on a new process, and reports."""

import argparse
import asyncio
import ctypes
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Coroutine
from pathlib import Path

from comparelib import tools
from comparelib.errors import RunError, SetupError
from comparelib.process import exit_on_signals
from comparelib.scenarios import MIB

from . import curl
from .load import Load
from .rig import HUGE_BYTES, SMALL, Rig, start
from .trend import Trend
from .worst_day import run as worst_day

_HELP = """Runs Gunwale on loopback under mixed load, aborted clients, and changing routes,
endpoints and certificates. Fails if a request does, or if memory or descriptors grow.
Then reads a 5 GiB body slowly, by HTTP/1.1 and by HTTP/2 over TLS, and fails if that adds
10 MiB. Needs curl, openssl, and micromamba to fetch nginx."""
_CLONE_NEWNET = 0x4000_0000
_MIN_SECONDS = 20
_SAMPLE_SECONDS = 0.5
_MEBIBYTES_ALLOWED = 2
_DESCRIPTORS_ALLOWED = 16
_BODY_MEBIBYTES_ALLOWED = 10
# Far below what nginx sends on loopback.
_READ_RATE = "200M"


def main() -> int:
    chosen = _parse()
    exit_on_signals()
    failures = []
    try:
        if chosen.worst_day:
            failures += _worst_day(chosen.binary, chosen.seconds, chosen.compat)
        else:
            seconds = chosen.seconds
            failures += _on_a_new_rig(chosen.binary, lambda rig: _soak(rig, seconds))
        if not chosen.no_body and not chosen.worst_day:
            failures += _on_a_new_rig(chosen.binary, _read_slowly)
    except (RunError, OSError) as error:
        print(f"soak: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, RunError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    for failure in failures:
        print(f"soak: {failure}", file=sys.stderr)
    return 1 if failures else 0


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/soak", description=_HELP)
    parser.add_argument("binary", type=Path, help="the gunwale to run")
    parser.add_argument("--seconds", type=int, default=600, help="of load (600)")
    parser.add_argument("--no-body", action="store_true", help="skip the 5 GiB body")
    parser.add_argument(
        "--worst-day",
        action="store_true",
        help="instead, run silent pods, floods and huge objects together under 256 MiB; "
        "needs root, iproute2 and nftables",
    )
    parser.add_argument(
        "--compat",
        action="store_true",
        help="with --worst-day, use --compat ingress-nginx, with its gzip and its metrics",
    )
    chosen = parser.parse_args()
    if chosen.compat and not chosen.worst_day:
        parser.error("--compat needs --worst-day")
    if not chosen.binary.is_file():
        parser.error(f"there is no file {chosen.binary}")
    if chosen.seconds < _MIN_SECONDS:
        parser.error(f"a trend takes at least {_MIN_SECONDS} seconds")
    return chosen


def _worst_day(binary: Path, seconds: int, compat: bool) -> list[str]:
    # The new namespace has no network, so nginx is fetched first.
    tools.nginx()
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET) != 0:
        raise SetupError("cannot make a network namespace: run this as root")
    with tempfile.TemporaryDirectory(prefix="gunwale-soak-") as folder:
        return worst_day.run(binary.absolute(), Path(folder), seconds, compat)


def _on_a_new_rig(
    binary: Path, check: Callable[[Rig], Coroutine[None, None, list[str]]]
) -> list[str]:
    with (
        tempfile.TemporaryDirectory(prefix="gunwale-soak-") as folder,
        start(binary.absolute(), Path(folder)) as rig,
    ):
        return asyncio.run(check(rig))


async def _soak(rig: Rig, seconds: int) -> list[str]:
    memory = Trend("Resident MiB", [], _MEBIBYTES_ALLOWED)
    descriptors = Trend("Descriptors", [], _DESCRIPTORS_ALLOWED)
    load = Load(rig)
    loading = asyncio.create_task(load.run())
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        if (await asyncio.wait([loading], timeout=_SAMPLE_SECONDS))[0]:
            loading.result()
        memory.samples.append(rig.proxy.resident_bytes() / MIB)
        descriptors.samples.append(rig.descriptors())
    loading.cancel()

    counts = load.counts
    counts["connections"] = rig.metric("gunwale_connections_total")
    counts["table swaps"] = rig.metric("gunwale_table_swaps_total")
    counts["endpoint updates"] = rig.metric("gunwale_endpoint_updates_total")
    done = ", ".join(f"{count:,} {what}" for what, count in sorted(counts.items()))
    print(f"No request failed in {seconds} s: {done}.\n")
    print("| Median | First quarter | Second | Third | Last | Peak |")
    print("|---|---|---|---|---|---|", memory.row(), descriptors.row(), sep="\n")
    return [
        f"{trend.name} grew by more than {trend.allowance} after the second quarter"
        for trend in (memory, descriptors)
        if not trend.is_flat()
    ]


async def _read_slowly(rig: Rig) -> list[str]:
    # The first is spliced and the second copied.
    versions = ["1.1", "2"]
    for version in versions:
        await curl.fetch(rig, version, "/http/small", len(SMALL))
    before, failures = rig.proxy.resident_bytes(), []
    print()
    for version in versions:
        peak, began = before, time.monotonic()
        reading = asyncio.create_task(
            curl.fetch(
                rig, version, "/http/huge", HUGE_BYTES, "--limit-rate", _READ_RATE
            )
        )
        while not (await asyncio.wait([reading], timeout=0.1))[0]:
            peak = max(peak, rig.proxy.resident_bytes())
        reading.result()
        added, took = (peak - before) / MIB, time.monotonic() - began
        print(f"5 GiB by HTTP/{version} took {took:.0f} s and added {added:.1f} MiB.")
        if added >= _BODY_MEBIBYTES_ALLOWED:
            failures.append(f"the body by HTTP/{version} added too much memory")
    return failures
