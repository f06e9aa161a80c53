"""Paced requests to every host, as a program of its own so that it has its own GIL.

On SIGTERM it prints a line for each: when it was sent, its seconds, and its status.
"""

import http.client
import itertools
import signal
import sys
import time

from .cluster import HOSTS
from .proxies import LOOPBACK

INTERVAL_SECONDS = 0.002

_TIMEOUT_SECONDS = 10


def main() -> None:
    link = http.client.HTTPConnection(LOOPBACK, int(sys.argv[1]), _TIMEOUT_SECONDS)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    print("started", flush=True)
    lines = []
    for host in itertools.cycle(HOSTS):
        sent = time.monotonic()
        status = _status(link, host)
        took = time.monotonic() - sent
        lines.append(f"{sent} {took} {status}")
        if signal.sigtimedwait([signal.SIGTERM], max(0, INTERVAL_SECONDS - took)):
            break
    print("\n".join(lines))


def _status(link: http.client.HTTPConnection, host: str) -> int:
    try:
        link.request("GET", "/", headers={"Host": host})
        response = link.getresponse()
        response.read()
    except (OSError, http.client.HTTPException):
        link.close()
        return 0
    return response.status


if __name__ == "__main__":
    main()
