"""The rows, in the order in which they run."""

from collections.abc import Callable

from ..cluster import Cluster
from ..figures import Result
from ..proxies import Rig
from . import churn, files, latency, memory, secrets, shapes

# `leader` is last, since it leaves a status on every Ingress.
ON_CLUSTER: dict[str, Callable[[Rig, Cluster], Result]] = {
    "latency": latency.measure,
    "memory": memory.measure,
    "churn": churn.measure,
    "secrets": secrets.measure,
    "leader": memory.measure_leader,
}
FROM_FILES: dict[str, Callable[[Rig], Result]] = {
    "files": files.measure,
    "shapes": shapes.measure,
}
NAMES = [*ON_CLUSTER, *FROM_FILES]
WITH_TRAEFIK = {"latency", "memory"}
