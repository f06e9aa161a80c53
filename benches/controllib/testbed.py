"""Runs the rows that need a cluster, in a process on that cluster's network."""

import json
import os
import pickle
import sys
from pathlib import Path

from comparelib.errors import SetupError
from comparelib.process import Command, output_of

from .figures import Result, progress
from .proxies import Rig

_BENCHES = Path(__file__).resolve().parents[1]
_CLUSTER = _BENCHES.parent / "tests/testbed/cluster"
_GATEWAY_CRDS = _BENCHES.parent / "tests/conformance/gateway-crds"
_SECONDS_PER_ROUND = 900


def check() -> None:
    if os.geteuid() != 0:
        raise SetupError("the cluster needs root; or pass --rows files,shapes")


def gateway_crds() -> Path:
    """May download them, which cannot be done from the cluster's network."""
    command: Command = [_GATEWAY_CRDS, "default", "standard"]
    return Path(output_of(command, timeout=600, show_stderr=True).strip())


def measure(rig: Rig, kind: str, rows: list[str]) -> dict[str, Result]:
    """On a new cluster, so that routes of another kind take none of the memory."""
    settings = ["CLUSTER_NAME=bench-control", f"CLUSTER_DIR={rig.folder}"]
    cluster = ["env", *settings, f"PYTHONPATH={_BENCHES}", str(_CLUSTER)]
    orders = rig.folder / "orders"
    orders.write_bytes(pickle.dumps((rig, kind, rows)))
    progress("starting an API server")
    try:
        output_of([*cluster, "up", "--api-only"], timeout=300)
        printed = output_of(
            [*cluster, "exec", sys.executable, "-m", "controllib.inside", orders],
            timeout=_SECONDS_PER_ROUND * rig.rounds,
            show_stderr=True,
        )
    finally:
        output_of([*cluster, "down"], timeout=120)
    return {row: Result.from_json(each) for row, each in json.loads(printed).items()}
