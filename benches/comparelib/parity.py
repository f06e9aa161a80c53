"""Checks that a proxy does the same work as the others before it is measured."""

import json

from . import loopback, nghttp, site, tokens
from .errors import RunError
from .proxies import Setting
from .scenarios import Policy, Protocol

_FORWARDED = ("X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host")


def check(setting: Setting, request_ids: bool) -> None:
    scenario = setting.scenario

    def get(path: str, status: int, host: str = site.host(scenario)) -> bytes:
        headers = {"Host": host} | dict.fromkeys(_FORWARDED, "from-the-client")
        if scenario.tokens:
            headers["Authorization"] = tokens.issue(scenario.tokens).authorizations[0]
        found, body = loopback.request(setting.port, path, headers, setting.trust)
        if found != status:
            raise RunError(f"{host}{path} answered {found}, expected {status}")
        return body

    def echo() -> dict[str, str]:
        return _echoed(get(site.ECHO_PATH, 200).decode(errors="replace"))

    if get(site.RESPONSE_PATH, 200) != site.body(scenario, scenario.response_bytes):
        raise RunError("the response's body is not what the backend sent")
    if scenario.tcp:
        _check_untouched(echo())
        return
    # The backend never answers 404, so these can only come from the proxy's routing.
    get(site.RESPONSE_PATH, 404, host=f"other.{site.HOST}")
    if scenario.two_sidecars:
        _check_pair(echo())
        return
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
    if scenario.policy is Policy.JWT:
        _check_bad_tokens(setting)
        expected[tokens.SUBJECT_HEADER] = tokens.subject(0)
        expected["authorization"] = tokens.issue(scenario.tokens).authorizations[0]
    elif scenario.policy:
        _check_policy_is_accepted(setting)
    for name, wanted in expected.items():
        if (found := seen.get(name)) != wanted:
            raise RunError(f"the backend saw {name} {found!r}, expected {wanted!r}")
    if scenario.client is Protocol.H2_TLS:
        _check_http2(setting)
    if scenario.grpc:
        _check_grpc(setting)
    elif scenario.upload_bytes:
        _check_upload(setting)
    if not request_ids:
        return
    request_id = seen.get("X-Request-Id")
    if not request_id or request_id == echo().get("X-Request-Id"):
        raise RunError("the backend did not see a new X-Request-Id on each request")


def _echoed(body: str) -> dict[str, str]:
    lines = (line.partition("=") for line in body.splitlines())
    return {name: value for name, _, value in lines}


def _check_bad_tokens(setting: Setting) -> None:
    first, second = tokens.issue(setting.scenario.tokens).authorizations[:2]
    forged = f"{second.rpartition('.')[0]}.{first.rpartition('.')[2]}"
    for name, more in (("no", {}), ("a forged", {"Authorization": forged})):
        headers = {"Host": site.HOST} | more
        status, _ = loopback.request(
            setting.port, site.RESPONSE_PATH, headers, setting.trust
        )
        if status != 401:
            raise RunError(f"a request with {name} token got {status}, expected 401")


def _check_policy_is_accepted(setting: Setting) -> None:
    """A limit that is never reached leaves no other trace."""
    _, body = loopback.request(setting.admin_port, "/api/status", {"Host": "localhost"})
    conditions = [
        (condition["type"], condition["status"])
        for each in json.loads(body)["objects"]
        for ancestor in each["status"].get("ancestors", [])
        for condition in ancestor["conditions"]
    ]
    if conditions != [("Accepted", "True")]:
        raise RunError(f"the policy is not enforced as written: {conditions}")


def _check_http2(setting: Setting) -> None:
    scenario = setting.scenario
    response = nghttp.body(setting, site.request_path(scenario), setting.upload_file())
    if response != site.body(scenario, scenario.response_bytes).decode(
        errors="replace"
    ):
        raise RunError("over HTTP/2, the response's body is not what the backend sent")
    if scenario.browser:
        sent = site.request_headers(scenario)
        seen = _echoed(nghttp.body(setting, site.ECHO_PATH))
        for name in ("cookie", "authorization", "user-agent"):
            if seen.get(name) != sent[name]:
                raise RunError(f"the backend saw {name} {seen.get(name)!r}")


def _check_grpc(setting: Setting) -> None:
    match nghttp.fields(setting, site.GRPC_PATH, setting.upload_file()):
        case [{"content-type": "application/grpc"}, {"grpc-status": "0"}]:
            pass
        case found:
            raise RunError(f"not a gRPC response with trailers: {found}")


def _check_pair(seen: dict[str, str]) -> None:
    """Only a sidecar that verified the caller's certificate can name it."""
    names_caller = f"DNS={site.SERVICE}" in seen["X-Forwarded-Client-Cert"]
    if not (names_caller and seen["X-Request-Id"] and seen["protocol"] == "HTTP/1.1"):
        raise RunError(f"not a call with an identity and a request id: {seen}")


def _check_untouched(seen: dict[str, str]) -> None:
    expected = dict.fromkeys(_FORWARDED, "from-the-client") | {"X-Request-Id": ""}
    if not expected.items() <= seen.items():
        raise RunError(f"the request was not relayed as it was sent: {seen}")


def _check_upload(setting: Setting) -> None:
    size = setting.scenario.upload_bytes
    path = f"{site.UPLOAD_PATH}?count"
    if setting.scenario.client is Protocol.H2_TLS:
        count = nghttp.body(setting, path, setting.upload_file())
    else:
        _, body = loopback.request(
            setting.port,
            path,
            {"Host": site.HOST},
            setting.trust,
            upload=site.response_body(size),
        )
        count = body.decode(errors="replace")
    if not count.isdigit() or int(count) < size:
        raise RunError(f"the backend did not read {size} bytes: {count[:80]!r}")
