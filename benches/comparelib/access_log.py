"""Checks that an access log was really written."""

import json
import time
from pathlib import Path

from .errors import RunError

_FLUSH_SECONDS = 5
# The parity checks' requests are logged too, but have no User-Agent.
_GENERATOR = b"h2load"


def check(log: Path, requests: int) -> None:
    """Waits for one line for each of the generator's requests."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    while True:
        lines, last = 0, b""
        with log.open("rb") as file:
            for line in file:
                if _GENERATOR in line and line.endswith(b"\n"):
                    lines, last = lines + 1, line
        if lines == requests:
            break
        if time.monotonic() > deadline:
            raise RunError(f"the access log has {lines} lines for {requests} requests")
        time.sleep(0.1)
    try:
        json.loads(last)
    except ValueError:
        raise RunError(f"the access log is not JSON: {last!r}") from None
