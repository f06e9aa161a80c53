"""Single HTTP/2 requests, for the checks that h2load and Python cannot make."""

import re
from pathlib import Path

from . import site, tools
from .process import output_of
from .proxies import Setting


def body(setting: Setting, path: str, upload: Path | None = None) -> str:
    """The response's body, in which any byte that is not UTF-8 is replaced."""
    return _run(setting, path, upload)


def fields(setting: Setting, path: str, upload: Path | None) -> list[dict[str, str]]:
    """The response's headers, followed by its trailers if it has any."""
    printed = _run(setting, path, upload, "--verbose", "--null-out")
    # nghttp prints a frame's fields before the frame.
    blocks = printed.split("recv HEADERS frame")[:-1]
    field = re.compile(r"recv \(stream_id=\d+[^)]*\) (:?[^:]+): (.*)")
    return [dict(field.findall(block)) for block in blocks]


def _run(setting: Setting, path: str, upload: Path | None, *flags: str) -> str:
    headers = {":authority": site.HOST} | site.request_headers(setting.scenario)
    return output_of(
        [
            tools.find("nghttp"),
            *("--no-dep", "--no-verify-peer", *flags),
            *(f"--header={name}: {value}" for name, value in headers.items()),
            *([f"--data={upload}"] if upload else []),
            f"https://{site.LOOPBACK}:{setting.port}{path}",
        ]
    )
