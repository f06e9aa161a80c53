"""The proxies under test. A new peer is a module, a config and an entry in PEERS."""

from collections.abc import Callable

from .base import Proxy, Setting
from .envoy import Envoy
from .haproxy import HAProxy
from .nginx import Nginx
from .traefik import Traefik

__all__ = ["DEFAULT_PEERS", "PEERS", "HAProxy", "Proxy", "Setting"]

PEERS: dict[str, Callable[[], Proxy]] = {
    "nginx": Nginx,
    "haproxy": HAProxy,
    "traefik": Traefik,
    "envoy": Envoy,
}
# Envoy comes from a third party, so it is fetched only when asked for.
DEFAULT_PEERS = ["nginx", "haproxy", "traefik"]
