"""The rows, in the order in which they run."""

from collections.abc import Callable

from ..cluster import Cluster
from ..figures import Result
from ..proxies import Rig
from . import churn, files, latency, memory, secrets, shapes, status

_Rows = dict[str, Callable[[Rig, Cluster], Result]]

# `leader` and `status` are last, since they leave a status on every route.
_INGRESS: _Rows = {
    "latency": latency.measure,
    "memory": memory.measure,
    "churn": churn.measure,
    "secrets": secrets.measure,
    "leader": memory.measure_leader,
    "status": status.measure,
}
_TWINS = {row: f"httproute-{row}" for row in _INGRESS if row != "secrets"}
ON_CLUSTER: dict[str, _Rows] = {
    "Ingress": _INGRESS,
    "HTTPRoute": {twin: _INGRESS[row] for row, twin in _TWINS.items()},
}
FROM_FILES: dict[str, Callable[[Rig], Result]] = {
    "files": files.measure,
    "shapes": shapes.measure,
}
NAMES = [
    *(name for row in _INGRESS for name in (row, _TWINS.get(row)) if name),
    *FROM_FILES,
]
GROUPS = {"ingress": list(_TWINS), "httproute": list(_TWINS.values())}
WITH_TRAEFIK = {"latency", "memory"}
TOOLS = {"churn": "h2load", _TWINS["churn"]: "h2load", "shapes": "openssl"}


def compare_kinds(results: dict[str, Result]) -> dict[str, Result]:
    """Adds the target that takes a row of each kind, if one run has both."""
    twin = _TWINS["latency"]
    if not results.keys() >= {"latency", twin}:
        return results
    return results | {twin: latency.compared(results[twin], results["latency"])}
