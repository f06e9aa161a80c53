"""HAProxy as a peer."""

import re
from pathlib import Path

from .. import templates, tools
from ..process import Command, output_of
from ..scenarios import Protocol
from .base import Proxy, Setting


class HAProxy(Proxy):
    def __init__(self, label: str = "haproxy", binary: Path | None = None) -> None:
        self.label = label
        self._binary = binary or tools.find("haproxy")

    @property
    def product(self) -> str:
        return "haproxy"

    def version(self) -> str:
        number = tools.version(self._binary, "-v")
        printed = output_of([self._binary, "-vv"])
        library = re.search(
            r"Running on (?:OpenSSL|SSL library) version : (.+)", printed
        )
        return f"{number} (on {library[1]})" if library else number

    def configure(self, setting: Setting) -> Command:
        h2c = setting.scenario.upstream is Protocol.H2C
        config = templates.render(
            "haproxy-tcp.cfg" if setting.scenario.tcp else "haproxy.cfg",
            setting.folder,
            scheme="https" if setting.scenario.tls else "http",
            upstream_protocol="h2" if h2c else "h1",
            **setting.blanks(),
            **templates.tuning(self.product, setting.scenario),
        )
        return [self._binary, "-db", "-f", config]
