"""A peer as seen from another program: points go to its ingest socket, and questions to its HTTP address.

It needs no event loop. Nothing is ever sent twice: a failure raises PeerdError, and the next call connects afresh.
"""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast
from urllib.parse import urlencode, urlsplit

import msgpack
import msgspec

from peerd import limits
from peerd.errors import ConfigError, PeerdError
from peerd.points.batch import Batch
from peerd.points.formats import arrays
from peerd.points.formats.packed import NIL, pack
from peerd.points.receipts import Receipt, schema_of
from peerd.points.schema import Schema
from peerd.runtime.address import HTTP_PORT, INGEST_PORT, LOOPBACK, TLS, UNIX, Address, unix_socket
from peerd.runtime.tls.trust import Trust, complaint
from peerd.runtime.tokens import check_token, read_token

if TYPE_CHECKING:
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
TIMEOUT = 30.0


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
        self._sending = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._sender:
            self._sender.close()
            self._sender = None

    def send(self, points: Any, labels: Any = None) -> Receipt:
        """Send what `Peer.add` takes. The receipt is for these points alone, now in the peer's window."""
        if self._ingest is None:
            schema = self.schema()
            return cast(Receipt, self._request("POST", "/points", pack(arrays.read(schema, points, labels), schema)))
        with self._sending:
            if self._sender is None or self._sender.stale():
                self.close()
                self._sender = Sender(self._ingest, self._token, self._timeout, self._trust)
            sender, before = self._sender, self._sender.receipt
            batch = arrays.read(sender.schema, points, labels)
            try:
                sender.write(batch)
                receipt = sender.confirm().copy()
            except BaseException:  # An interrupt too may leave half a batch on the connection.
                self.close()
                raise
            if receipt["rejected"]:  # A connection lists only its first few errors.
                self.close()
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

    def _ask(self, path: str, **query: object) -> Any:
        """A question to the whole tree."""
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self._request("GET", f"{path}?{given}", patience=limits.WAVE_SECONDS)

    def _request(
        self, method: str, path: str, body: Iterator[bytes | memoryview] | None = None, patience: float = 0.0
    ) -> Any:
        import http.client  # Here, since it would add a tenth to the start of `peerd feed`.

        if self._http is None:
            raise ConfigError("this Client was given only an ingest address; give it the peer's `http` too")
        url = urlsplit(
            self._http if "://" in self._http else f"{'https' if self._trust.given else 'http'}://{self._http}"
        )
        if url.scheme not in ("http", "https") or url.username is not None:
            raise ConfigError("the HTTP address must be HOST:PORT, or an http:// or https:// URL with no password")
        secure = url.scheme == "https"
        if self._trust.given and not secure:
            raise ConfigError(f"ca_file asks for TLS, and {self._http} for none. Write https://, or leave ca_file out.")
        proxied = url.path.strip("/") or self._http.lower().startswith("https://")
        host, port = Address.parse(url.netloc, (443 if secure else 80) if proxied else HTTP_PORT)
        kind = (
            partial(http.client.HTTPSConnection, context=self._trust.context) if secure else http.client.HTTPConnection
        )
        connection = kind(host or LOOPBACK, port, timeout=self._timeout + patience)
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            connection.connect()
            with suppress(ConnectionError, ssl.SSLEOFError):  # A refusal may come before the whole body is sent.
                connection.request(method, url.path.rstrip("/") + path, body, headers)
            response = connection.getresponse()
            answer = msgspec.json.decode(response.read())
        except OSError as error:
            raise _unreachable(self._http, error) from error
        except (http.client.HTTPException, msgspec.DecodeError):
            answer = None
        finally:
            connection.close()
        if not isinstance(answer, dict):
            raise PeerdError(f"{self._http} does not answer as a peer's HTTP address (port {HTTP_PORT} by default)")
        if response.status != 200 and "accepted" not in answer:
            raise PeerdError(f"{self._http} answered {response.status}: {answer.get('error', response.reason)}")
        return answer


class Sender:
    """One connection to an ingest socket. `receipt` is the latest that the peer has sent."""

    def __init__(
        self, address: str, token: str | None = None, timeout: float = TIMEOUT, trust: Trust | None = None
    ) -> None:
        self.address = address
        self._unpacker = msgpack.Unpacker(max_buffer_size=limits.MAX_VALUE_BYTES)
        self._socket = _connect(address, timeout, trust or Trust())
        with self._guard():
            self._socket.sendall(msgpack.packb(token) if token else b"")
            if self.confirm()["rejected"]:
                raise PeerdError(f"the peer at {address} has no token; leave it out")
        self.schema = schema_of(self.receipt)

    def write(self, batch: Batch) -> None:
        with self._guard():
            for frame in pack(batch, self.schema):
                self._socket.sendall(frame)

    def confirm(self) -> Receipt:
        """Wait until the peer has read all that was written."""
        with self._guard():
            self._socket.sendall(NIL)
            receipt = self._next_receipt()
            if receipt is None:
                raise ConnectionResetError("the connection closed")
            if "error" in receipt:
                raise PeerdError(f"the peer at {self.address} refused: {receipt['error']}")
            return receipt

    def finish(self) -> Receipt:
        """Close this side, even in the middle of a batch, and wait for the last receipt."""
        with self._guard():
            socket.socket.shutdown(self._socket, socket.SHUT_WR)  # An SSLSocket's own would stop decrypting.
            while self._next_receipt():
                pass
        self.close()
        return self.receipt

    def stale(self) -> bool:
        """Whether the peer has closed the connection since the last receipt. It sends nothing else unasked."""
        timeout = self._socket.gettimeout()
        self._socket.setblocking(False)
        try:
            self._socket.recv(1)
        except OSError as error:
            return not isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        finally:
            self._socket.settimeout(timeout)
        return True

    def close(self) -> None:
        self._socket.close()

    def _next_receipt(self) -> Receipt | None:
        while (value := next(self._unpacker, None)) is None:
            if not (data := self._socket.recv(1 << 16)):
                return None
            self._unpacker.feed(data)
        self.receipt: Receipt = msgspec.convert(value, Receipt)
        return self.receipt

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.close()
            raise LostError(f"lost the peer at {self.address}: {_cause(error)}") from error
        except (ValueError, msgpack.UnpackException, msgspec.ValidationError) as error:
            self.close()
            raise PeerdError(f"{self.address} is not a peer's ingest socket (port {INGEST_PORT} by default)") from error
        except PeerdError:
            self.close()
            raise


class LostError(PeerdError):
    """The connection broke, so what was sent since the last receipt may or may not have arrived."""


class UnreachableError(PeerdError):
    """No connection was made, so nothing was sent."""


class TlsError(UnreachableError):
    """The handshake failed in a way that waiting will not mend."""


def _connect(address: str, timeout: float, trust: Trust) -> socket.socket:
    if "://" in address and not address.startswith((TLS, UNIX)):
        raise ConfigError(f"the ingest address must be HOST:PORT, {TLS}HOST:PORT or {UNIX}PATH")
    try:
        if not address.startswith(UNIX):
            host, port = Address.parse(address.removeprefix(TLS), INGEST_PORT)
            connection = socket.create_connection((host or LOOPBACK, port), timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            secure = trust.given or address.startswith(TLS)
            return trust.context.wrap_socket(connection, server_hostname=host or LOOPBACK) if secure else connection
        with unix_socket() as connection:
            connection.settimeout(timeout)
            connection.connect(address.removeprefix(UNIX))
            return connection.dup()
    except (OSError, UnicodeError) as error:
        raise _unreachable(address, error) from error


def _unreachable(address: str, error: Exception) -> UnreachableError:
    if problem := complaint(error):
        return TlsError(f"cannot reach {address}: {problem}")
    return UnreachableError(f"cannot reach {address}: {_cause(error)}. Is a peer running there?")


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLEOFError):
        return "the connection closed"
    if isinstance(error, TimeoutError):
        return "timed out"
    return str(getattr(error, "strerror", None) or error).lower()
