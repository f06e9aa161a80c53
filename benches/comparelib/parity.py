"""Checks that a proxy does the same work as the others before it is measured."""

from . import loopback, site
from .errors import RunError
from .proxies import Setting
from .scenarios import Protocol

_FORWARDED = ("X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host")


def check(setting: Setting, request_ids: bool) -> None:
    scenario = setting.scenario

    def get(path: str, status: int, host: str = site.HOST) -> bytes:
        headers = {"Host": host} | dict.fromkeys(_FORWARDED, "from-the-client")
        found, body = loopback.request(setting.port, path, headers, setting.trust)
        if found != status:
            raise RunError(f"{host}{path} answered {found}, expected {status}")
        return body

    def echo() -> dict[str, str]:
        lines = get(site.ECHO_PATH, 200).decode(errors="replace").splitlines()
        return {name: value for name, _, value in (x.partition("=") for x in lines)}

    if get(site.REPLY_PATH, 200) != site.reply_body(scenario.reply_bytes):
        raise RunError("the reply's body is not what the backend sent")
    if scenario.tcp:
        _check_untouched(echo())
        return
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
    if scenario.sidecar:
        # Envoy's default is to believe the client.
        expected |= dict.fromkeys(_FORWARDED, "from-the-client")
    for name, wanted in expected.items():
        if (found := seen.get(name)) != wanted:
            raise RunError(f"the backend saw {name} {found!r}, expected {wanted!r}")
    if scenario.upload_bytes:
        _check_upload(setting)
    if not request_ids:
        return
    request_id = seen.get("X-Request-Id")
    if not request_id or request_id == echo().get("X-Request-Id"):
        raise RunError("the backend did not see a new X-Request-Id on each request")


def _check_untouched(seen: dict[str, str]) -> None:
    expected = dict.fromkeys(_FORWARDED, "from-the-client") | {"X-Request-Id": ""}
    if not expected.items() <= seen.items():
        raise RunError(f"the request was not relayed as it was sent: {seen}")


def _check_upload(setting: Setting) -> None:
    size = setting.scenario.upload_bytes
    status, body = loopback.request(
        setting.port,
        f"{site.UPLOAD_PATH}?count",
        {"Host": site.HOST},
        setting.trust,
        upload=site.reply_body(size),
    )
    if status != 200 or not body.isdigit() or int(body) < size:
        raise RunError(f"the backend did not read {size} bytes: {status} {body[:80]!r}")
