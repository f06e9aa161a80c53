"""nginx as a peer."""

from pathlib import Path

from .. import templates, tools
from ..process import Command, output_of
from ..scenarios import Protocol
from .base import Proxy, Setting


class Nginx(Proxy):
    label = "nginx"

    def __init__(self) -> None:
        self._binary = tools.nginx()

    def version(self) -> str:
        # Debug logging costs a little even when it is off, so readers should know.
        debug = "--with-debug" in output_of([self._binary, "-V"])
        number = tools.version(self._binary, "-v")
        return f"{number} (built --with-debug)" if debug else number

    def configure(self, setting: Setting) -> Command:
        h2c = setting.scenario.upstream is Protocol.H2C
        grpc = setting.scenario.grpc
        config = templates.render(
            "nginx.conf",
            setting.folder,
            upstream_version="2" if h2c else "1.1",
            module="grpc" if grpc else "proxy",
            upstream_scheme="grpc" if grpc else "http",
            **setting.blanks(),
            **templates.tuning(self.label, setting.scenario),
        )
        return nginx_command(self._binary, config)


def nginx_command(binary: Path, config: Path) -> Command:
    return [binary, "-e", "stderr", "-p", config.parent, "-c", config]
