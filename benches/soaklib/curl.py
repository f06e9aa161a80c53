"""Requests by curl, which speaks HTTP/2 and can read slowly."""

import asyncio
import os
import shutil
import subprocess
from contextlib import suppress

from comparelib.errors import RunError, SetupError
from comparelib.site import HOST, LOOPBACK

from .rig import Rig

_TIMED_OUT = 28


async def fetch(rig: Rig, version: str, path: str, size: int, *flags: str) -> int:
    """By plain HTTP/1.1, or HTTP/2 over TLS. Returns how many responses came, all whole."""
    status, printed = await _run(rig, version, path, *flags)
    responses = printed.splitlines()
    if status != 0 or set(responses) != {f"200 {version} {size}"}:
        raise RunError(f"curl ended with {status} on {path}: {sorted(set(responses))}")
    return len(responses)


async def abandon(rig: Rig, path: str) -> None:
    """Leaves in the middle of an HTTP/2 response."""
    status, printed = await _run(rig, "2", path, "--limit-rate", "1M", "-m", "0.3")
    if status != _TIMED_OUT:
        raise RunError(f"curl ended with {status} on {path}: {printed}")


async def _run(rig: Rig, version: str, path: str, *flags: str) -> tuple[int, str]:
    if not (curl := shutil.which("curl")):
        raise SetupError("curl is not installed: on Debian, run `apt-get install curl`")
    scheme, port = ("https", rig.https) if version == "2" else ("http", rig.http)
    child = await asyncio.create_subprocess_exec(
        *(curl, "--disable", "--no-progress-meter", "--noproxy", "*"),
        *(f"--http{version}", "--max-time", "600", *flags),
        *("--cacert", rig.churn.trust, "--resolve", f"{HOST}:{port}:{LOOPBACK}"),
        *("--write-out", "%{http_code} %{http_version} %{size_download}\n"),
        *("--output", os.devnull, f"{scheme}://{HOST}:{port}{path}"),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        printed = (await child.communicate())[0].decode(errors="replace")
        return await child.wait(), printed
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
