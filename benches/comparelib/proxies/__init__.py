"""The proxies under test. A new peer is a module, a config and an entry in PEERS."""

from collections.abc import Callable

from .base import Proxy, Setting
from .haproxy import HAProxy
from .nginx import Nginx

__all__ = ["PEERS", "Proxy", "Setting"]

PEERS: dict[str, Callable[[], Proxy]] = {"nginx": Nginx, "haproxy": HAProxy}
