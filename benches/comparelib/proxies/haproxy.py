"""HAProxy as a peer."""

from .. import templates, tools
from ..process import Command
from ..scenarios import Protocol
from .base import Proxy, Setting


class HAProxy(Proxy):
    label = "haproxy"

    def __init__(self) -> None:
        self._binary = tools.find("haproxy")

    def version(self) -> str:
        return tools.version(self._binary, "-v")

    def configure(self, setting: Setting) -> Command:
        h2c = setting.scenario.upstream is Protocol.H2C
        config = templates.render(
            "haproxy-tcp.cfg" if setting.scenario.tcp else "haproxy.cfg",
            setting.folder,
            scheme="https" if setting.scenario.tls else "http",
            upstream_protocol="h2" if h2c else "h1",
            **setting.blanks(),
            **templates.tuning(self.label, setting.scenario),
        )
        return [self._binary, "-db", "-f", config]
