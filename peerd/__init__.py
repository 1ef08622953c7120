"""One live mean and k-means model of data streams at many sites.

The public names are imported on first use, so that `peerd --help` and an idle peer load only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Client", "Config", "Peer", "PeerdError", "Receipt", "Status", "clustree"]

_HOMES = {
    "Client": "client",
    "Config": "config",
    "Peer": "peer",
    "PeerdError": "errors",
    "Receipt": "points.receipts",
    "Status": "runtime.status",
}

if TYPE_CHECKING:
    from peerd import clustree
    from peerd.client import Client
    from peerd.config import Config
    from peerd.errors import PeerdError
    from peerd.peer import Peer
    from peerd.points.receipts import Receipt
    from peerd.runtime.status import Status
else:
    # A type checker that saw this would take any misspelt name for a real one.
    def __getattr__(name: str) -> object:
        if name == "clustree":
            return import_module("peerd.clustree")
        if name in _HOMES:
            return getattr(import_module(f"peerd.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'peerd' has no attribute {name!r}")
