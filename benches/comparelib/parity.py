"""Checks that a proxy does the same work as the others before it is measured."""

from . import loopback, site
from .errors import RunError
from .proxies import Setting
from .scenarios import Protocol

_FORWARDED = ("X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host")


def check(setting: Setting) -> None:
    scenario = setting.scenario

    def get(path: str, status: int, host: str = site.HOST) -> bytes:
        headers = {"Host": host} | dict.fromkeys(_FORWARDED, "from-the-client")
        trust = setting.certificate.chain if scenario.tls else None
        found, body = loopback.get(setting.port, path, headers, trust)
        if found != status:
            raise RunError(f"{host}{path} answered {found}, expected {status}")
        return body

    def echo() -> dict[str, str]:
        lines = get(site.ECHO_PATH, 200).decode(errors="replace").splitlines()
        return {name: value for name, _, value in (x.partition("=") for x in lines)}

    if get(site.REPLY_PATH, 200) != site.reply_body(scenario.reply_bytes):
        raise RunError("the reply's body is not what the backend sent")
    # The backend never answers 404, so these can only come from the proxy's routing.
    get(site.REPLY_PATH, 404, host=f"other.{site.HOST}")
    get(f"{site.PREFIX}-other", 404)

    seen = echo()
    expected = {
        "protocol": "HTTP/2.0" if scenario.upstream is Protocol.H2C else "HTTP/1.1",
        "Host": site.HOST,
        "X-Forwarded-For": site.LOOPBACK,
        "X-Forwarded-Proto": "https" if scenario.tls else "http",
        "X-Forwarded-Host": site.HOST,
    }
    for name, wanted in expected.items():
        if (found := seen.get(name)) != wanted:
            raise RunError(f"the backend saw {name} {found!r}, expected {wanted!r}")
    request_id = seen.get("X-Request-Id")
    if not request_id or request_id == echo().get("X-Request-Id"):
        raise RunError("the backend did not see a new X-Request-Id on each request")
