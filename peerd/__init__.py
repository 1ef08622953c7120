"""One live mean and k-means model of data streams at many sites.

The public names are imported on first use, so that `peerd --help` and an idle peer load only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from peerd import clustree
    from peerd.client import Client
    from peerd.config import Config
    from peerd.errors import PeerdError
    from peerd.peer import Peer

__all__ = ["Client", "Config", "Peer", "PeerdError", "clustree"]

_HOMES = {"Client": "client", "Config": "config", "Peer": "peer", "PeerdError": "errors"}


def __getattr__(name: str) -> Any:
    if name == "clustree":
        return import_module("peerd.clustree")
    if name in _HOMES:
        return getattr(import_module(f"peerd.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'peerd' has no attribute {name!r}")
