"""A peer as seen from another program: points go to its ingest socket, and questions to its HTTP address.

It needs no event loop. Nothing is ever sent twice: a failure raises PeerdError, and the next call connects afresh.
"""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast
from urllib.parse import urlencode

from peerd import limits
from peerd.client.sender import TIMEOUT, Sender
from peerd.errors import ConfigError
from peerd.points.formats import arrays
from peerd.points.formats.packed import pack
from peerd.points.receipts import Receipt, schema_of
from peerd.points.schema import Schema
from peerd.runtime.address import HTTP_PORT, INGEST_PORT, LOOPBACK
from peerd.runtime.tls.trust import Trust
from peerd.runtime.tokens import check_token, read_token

if TYPE_CHECKING:
    from peerd.client.asker import Asker
    from peerd.core.drift.baseline import Document
    from peerd.core.drift.view import Drift
    from peerd.core.models.view import KMeansStatus, MeanStatus
    from peerd.core.monitors.threshold import ThresholdStatus
    from peerd.runtime.past import PastAnswer, Since
    from peerd.runtime.status import (
        ExampleList,
        NetworkClusters,
        Prediction,
        SiteList,
        Status,
        Tree,
    )

INGEST, HTTP = f"{LOOPBACK}:{INGEST_PORT}", f"{LOOPBACK}:{HTTP_PORT}"


class Client:
    """With neither address, both are the defaults. With `http` alone, points go there too. Threads may share one.

    With `ca_file` it speaks TLS, and trusts the certificates in that file. For those that the system trusts, write the
    addresses as tls://HOST:PORT and https://HOST:PORT.
    """

    def __init__(
        self,
        ingest: str | None = None,
        http: str | None = None,
        *,
        token: str | None = None,
        token_file: str | Path | None = None,
        ca_file: str | Path | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        self._ingest, self._http = (ingest, http) if ingest or http else (INGEST, HTTP)
        self._token = read_token(token_file) if token_file else None if token is None else check_token(token)
        self._trust = Trust(ca_file)
        self._timeout = timeout
        self._sender: Sender | None = None
        self._asker: Asker | None = None
        self._sending = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._drop_sender()
        if self._asker:
            self._asker.close()

    def send(self, points: Any, labels: Any = None) -> Receipt:
        """Send what `Peer.add` takes. The receipt is for these points alone, now in the peer's window."""
        if self._ingest is None:
            schema = self.schema()
            return cast(Receipt, self._request("POST", "/points", pack(arrays.read(schema, points, labels), schema)))
        with self._sending:
            if self._sender is None or self._sender.stale():
                self._drop_sender()
                self._sender = Sender(self._ingest, self._token, self._timeout, self._trust)
            sender, before = self._sender, self._sender.receipt
            batch = arrays.read(sender.schema, points, labels)
            try:
                sender.write(batch)
                receipt = sender.confirm().copy()
            except BaseException:  # An interrupt too may leave half a batch on the connection.
                self._drop_sender()
                raise
            if receipt["rejected"]:  # A connection lists only its first few errors.
                self._drop_sender()
        receipt["accepted"] -= before["accepted"]
        if "held" in receipt:
            receipt["held"] -= before["held"]
        earlier = before["accepted"] + before.get("held", 0)
        receipt["errors"] = [{"record": e["record"] - earlier, "reason": e["reason"]} for e in receipt["errors"]]
        return receipt

    def status(self) -> "Status":
        return cast("Status", self._request("GET", "/status"))

    def centroids(self) -> "KMeansStatus":
        return cast("KMeansStatus", self._request("GET", "/centroids"))

    def mean(self) -> "MeanStatus":
        return cast("MeanStatus", self._request("GET", "/mean"))

    def threshold(self) -> "ThresholdStatus":
        return cast("ThresholdStatus", self._request("GET", "/threshold"))

    def tree(self) -> "Tree":
        return cast("Tree", self._request("GET", "/tree", patience=limits.WAVE_SECONDS))

    def clusters(self, k: int | None = None, horizon: float | None = None) -> "NetworkClusters":
        """The whole network's micro-clusters in k groups: all of them, faded, or the last `horizon` seconds'."""
        return cast("NetworkClusters", self._ask("/clusters", k=k, horizon=horizon))

    def predict(self, points: Any, model: str = "live") -> "Prediction":
        """The id of each point's nearest centroid and its distance, or None for a bad point. Nothing is kept."""
        schema, path = self.schema().for_questions, f"/predict?{urlencode({'model': model})}"
        return cast("Prediction", self._request("POST", path, pack(arrays.read(schema, points), schema)))

    def set_baseline(self, baseline: "Document | None" = None) -> "Drift":
        """Put a baseline in force everywhere: the one given, or else one of the network's present windows."""
        from peerd.core.drift.baseline import Baseline  # Here, since it would slow the start of `peerd feed`.

        body = None if baseline is None else iter([Baseline.of(baseline).document()])
        return cast("Drift", self._request("POST", "/baseline", body, patience=limits.WAVE_SECONDS))

    def draft_baseline(self) -> dict[str, Any]:
        """A baseline of the network's present windows, which is not put in force."""
        return cast(dict[str, Any], self._request("POST", "/baseline/draft", patience=limits.WAVE_SECONDS))

    def baseline(self) -> dict[str, Any]:
        return cast(dict[str, Any], self._request("GET", "/baseline"))

    def clear_baseline(self) -> None:
        self._request("DELETE", "/baseline", patience=limits.WAVE_SECONDS)

    def drift(self) -> "Drift":
        """Measure afresh. `status` has the last score, and starts no wave."""
        return cast("Drift", self._ask("/drift"))

    def sites(self, top: int | None = None) -> "SiteList":
        return cast("SiteList", self._ask("/sites", top=top))

    def examples(self, cluster: int | str = "novel", n: int | None = None, model: str | None = None) -> "ExampleList":
        return cast("ExampleList", self._ask("/examples", cluster=cluster, n=n, model=model))

    def history(self, since: "Since" = None) -> "PastAnswer":
        """Past models, scores and events: since a time, or for an age such as "7d"."""
        return cast("PastAnswer", self._ask("/history", since=since))

    def rebuild(self) -> "Status":
        """Have the root rebuild now, and wait for the new models."""
        return cast("Status", self._request("POST", "/rebuild", patience=limits.WAVE_SECONDS))

    def schema(self) -> Schema:
        """An empty request's receipt has the fields. They are asked for each time, as the peer may be a new one."""
        return schema_of(self._request("POST", "/points"))

    def _drop_sender(self) -> None:
        if self._sender:
            self._sender.close()
            self._sender = None

    def _ask(self, path: str, **query: object) -> Any:
        """A question to the whole tree."""
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self._request("GET", f"{path}?{given}", patience=limits.WAVE_SECONDS)

    def _request(
        self, method: str, path: str, body: Iterator[bytes | memoryview] | None = None, patience: float = 0.0
    ) -> Any:
        if self._http is None:
            raise ConfigError("this Client was given only an ingest address; give it the peer's `http` too")
        if self._asker is None:
            from peerd.client.asker import Asker  # Here, since it would add a tenth to the start of `peerd feed`.

            self._asker = Asker(self._http, self._token, self._trust)
        return self._asker.request(method, path, body, self._timeout + patience)
