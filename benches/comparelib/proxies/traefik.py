"""Traefik as a peer."""

from .. import loopback, site, templates, tools
from ..errors import RunError
from ..process import Command
from ..scenarios import Protocol
from .base import Proxy, Setting


class Traefik(Proxy):
    label = "traefik"
    # Only a plugin could, and those are interpreted: that would be the greater unfairness.
    makes_request_ids = False

    def __init__(self) -> None:
        self._binary = tools.traefik()

    def version(self) -> str:
        return f"{tools.version(self._binary, 'version')} (makes no request ids)"

    def configure(self, setting: Setting) -> Command:
        h2c = setting.scenario.upstream is Protocol.H2C
        tuning = templates.tuning(self.label, setting.scenario)
        routes = templates.render(
            "traefik-routes.yaml",
            setting.folder,
            upstream_scheme="h2c" if h2c else "http",
            **setting.blanks(),
        )
        config = templates.render(
            "traefik.yaml", setting.folder, routes=routes, **setting.blanks(), **tuning
        )
        return ["env", f"GOGC={tuning['gogc']}", self._binary, f"--configFile={config}"]

    def is_ready(self, setting: Setting) -> bool:
        # It listens before it has routes or certificates.
        try:
            status, _ = loopback.request(
                setting.port, site.ECHO_PATH, {"Host": site.HOST}, setting.trust
            )
        except RunError:
            return False
        return status != 404
