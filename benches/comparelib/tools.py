"""Finds the programs that a run needs, or says how to get them."""

import os
import re
import shutil
import sys
from pathlib import Path

from .errors import SetupError
from .process import output_of

# Debian's nginx is too old to speak HTTP/2 to a backend.
_NGINX_VERSION = "1.31"

_HOW_TO_INSTALL = {
    "cargo": "install Rust (https://rustup.rs), or pass --gunwale PATH",
    "h2load": "on Debian, run `apt-get install nghttp2-client`",
    "haproxy": "on Debian, run `apt-get install haproxy`; or pass --peers without it",
    "micromamba": "it is needed to fetch nginx; see https://mamba.readthedocs.io",
    "openssl": "on Debian, run `apt-get install openssl`",
}


def find(name: str) -> Path:
    # Debian keeps servers in /usr/sbin, which is not on an ordinary user's PATH.
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not found:
        raise SetupError(f"{name} is not installed: {_HOW_TO_INSTALL[name]}")
    return Path(found)


def nginx() -> Path:
    return _from_conda_forge("nginx", _NGINX_VERSION, "sbin/nginx")


def version(binary: Path, flag: str) -> str:
    """The first dotted number that the program prints, with any suffix."""
    printed = output_of([binary, flag])
    found = re.search(r"\d+\.\d+\S*", printed)
    return found[0] if found else "unknown"


def _from_conda_forge(package: str, release: str, program: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache.absolute() / "gunwale" / f"{package}-{release}"
    if not (prefix / program).exists():
        micromamba = find("micromamba")
        print(f"installing {package} {release} into {prefix}", file=sys.stderr)
        output_of(
            [
                *(micromamba, "create", "--yes", "--quiet", "--prefix", prefix),
                *("--override-channels", "--channel", "conda-forge"),
                f"{package}={release}",
            ],
            timeout=900,
        )
    return prefix / program
