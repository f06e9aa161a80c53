"""The process that `testbed` starts. It prints its rows' results as JSON."""

import json
import pickle
import sys
from dataclasses import asdict
from http.client import HTTPException
from pathlib import Path

from comparelib.errors import RunError
from comparelib.process import exit_on_signals

from .cluster import populate
from .rows import ON_CLUSTER


def main() -> None:
    exit_on_signals()
    rig, kind, rows = pickle.loads(Path(sys.argv[1]).read_bytes())
    try:
        with populate(rig, kind) as cluster:
            results = {row: asdict(ON_CLUSTER[kind][row](rig, cluster)) for row in rows}
    except (RunError, OSError, HTTPException) as error:
        sys.exit(f"control: {error}")
    print(json.dumps(results))


if __name__ == "__main__":
    main()
