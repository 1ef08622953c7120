"""How `peerd feed` sends. A file can be sent again, so a lost peer ends it. A pipe cannot, so it waits for the peer."""

import json
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import click

from peerd import limits
from peerd.cli.files import warn
from peerd.client.failures import LostError, TlsError, UnreachableError
from peerd.client.sender import Sender
from peerd.errors import PeerdError
from peerd.points.batch import Batch
from peerd.points.files import PointFile, ReadOptions
from peerd.points.receipts import Receipt
from peerd.points.schema import Schema, listing

PATIENCE_SECONDS = 10.0  # For a lost peer, before a full buffer drops rows or the end of the pipe gives them up.
_RETRY_SECONDS = 0.2
_CONFIRM_SECONDS = 0.2  # If the peer goes away, the fate of this much of a file is unknown.


class Backlog:
    """The rows of a pipe, kept until a peer has confirmed them."""

    def __init__(self, sender: Sender, connect: Callable[[], Sender], patience: float) -> None:
        self.sender = sender
        self.sent_twice = self.lost = 0
        self._connect, self._patience = connect, patience
        self._earlier: list[Receipt] = []  # The totals of the connections before this one, if there were any.
        self._batches: deque[Batch] = deque()
        self._bytes = 0
        self._doubtful = 0  # So many of the first batches were sent and never confirmed.
        self._lost_at: float | None = None
        self._retry_at = 0.0
        self._complaint = ""

    def put(self, batch: Batch) -> None:
        if batch.records:
            self._batches.append(batch)
            self._bytes += _size(batch)
        self._try()
        if self._bytes > limits.MAX_FEED_BUFFER_BYTES and self._lost_at is not None:
            self.wait(self._lost_at)
            if not self.lost and self._batches:
                _say("the buffer is full, so its oldest rows are being dropped")
            while self._bytes > limits.MAX_FEED_BUFFER_BYTES:
                self.lost += _rows(self._pop())

    def wait(self, since: float) -> None:
        while self._batches and time.monotonic() < since + self._patience:
            time.sleep(_RETRY_SECONDS)
            self._try()

    def give_up(self) -> None:
        while self._batches:
            self.lost += _rows(self._pop())

    @property
    def connected(self) -> bool:
        return self._lost_at is None

    def receipt(self) -> Receipt:
        receipt = self.sender.receipt.copy()
        for earlier in self._earlier:
            receipt["accepted"] += earlier["accepted"]
            receipt["rejected"] += earlier["rejected"]
            receipt["errors"] = (earlier["errors"] + receipt["errors"])[: limits.MAX_RECEIPT_ERRORS]
            if "held" in receipt:
                receipt["held"] += earlier.get("held", 0)
        return receipt

    def _try(self) -> None:
        """Sends all that waits, if a peer is there. Asking first whether it has gone spares most rows the doubt."""
        try:
            if self.connected and self.sender.stale():
                raise LostError(f"lost the peer at {self.sender.address}: the connection closed")
            if not self.connected:
                if time.monotonic() < self._retry_at:
                    return
                self._reconnect()
            while self._batches:
                self._send_some()
        except (LostError, UnreachableError) as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if self.connected:
                self.sender.close()
                self._lost_at = time.monotonic()
                _say(f"{error}. The rows are kept until it is back.")
            elif isinstance(error, TlsError) and str(error) != self._complaint:
                self._complaint = str(error)
                _say(f"{error}. The rows are still kept.")

    def _reconnect(self) -> None:
        sender = self._connect()
        # The peer applies `missing` and `bounds` itself, so a change in them leaves the kept rows as good as they were.
        if replace(sender.schema, missing=(), bounds={}) != replace(self.sender.schema, missing=(), bounds={}):
            sender.close()
            raise PeerdError(f"the peer at {sender.address} is back with other fields, or reads them differently")
        self._earlier, self.sender, self._lost_at = [self.receipt()], sender, None
        twice = sum(_rows(self._batches[index]) for index in range(self._doubtful))
        self.sent_twice, self._doubtful = self.sent_twice + twice, 0
        waiting = sum(map(_rows, self._batches))
        _say(f"the peer is back. Of {waiting:,} rows kept, {twice:,} are sent twice; {self.lost:,} are lost so far.")

    def _send_some(self) -> None:
        records = 0
        for batch in self._batches:
            self._doubtful += 1
            self.sender.write(batch)
            if (records := records + batch.records) >= limits.MAX_BATCH_RECORDS:
                break
        self.sender.confirm()
        while self._doubtful:
            self._pop()

    def _pop(self) -> Batch:
        self._doubtful = max(self._doubtful - 1, 0)
        self._bytes -= _size(self._batches[0])
        return self._batches.popleft()


def _rows(batch: Batch) -> int:
    return len(batch.points)


def _size(batch: Batch) -> int:
    """Roughly, with what Python's objects add."""
    labels = sum(64 + len(label or "") for label in batch.labels or ())
    return 1024 + batch.points.nbytes + labels + 40 * batch.rejected


class Feeder:
    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog
        self._file: PointFile | None = None
        self._piped = False  # Whether a pipe has been read.
        self._skipped: Counter[str] = Counter()
        self._told = self._sent = 0

    def read(self, paths: Iterable[str], reading: ReadOptions) -> Iterator[Batch]:
        for path in paths:
            self._file = file = PointFile(path, reading)
            self._piped |= file.source.size is None
            names = _peers_names(file.schema, self._backlog.sender.schema)
            for batch in file.records():
                yield _as_skipped(batch, names)
                if file.source.paused:
                    self._warn_early(file)
            self._leave_file()

    def run(self, batches: Iterable[Batch]) -> None:
        """Send them all. However that ends, say how far it got."""
        backlog = self._backlog
        try:
            self._send(batches)
        except KeyboardInterrupt:
            with suppress(LostError):
                backlog.sender.finish()
            if self._file and not self._piped:  # A pipe or a generator has no other end.
                raise PeerdError(f"interrupted. {self._reached()}") from None
        except PeerdError as error:
            with suppress(PeerdError):
                backlog.sender.confirm()
            if not self._sent:
                self._file = None  # The error has the reasons.
                raise
            raise PeerdError(f"{error}\n{self._reached()}") from error
        finally:
            backlog.give_up()
            self._leave_file()
            receipt = backlog.receipt()
            skipped = {"skipped": self._skipped.total(), "skipped_by_reason": dict(self._skipped.most_common(10))}
            losses = {"sent_twice": backlog.sent_twice, "lost": backlog.lost} if self._piped else {}
            click.echo(json.dumps({**receipt, **skipped, **losses}))
        if backlog.lost:
            raise PeerdError(f"{backlog.lost:,} rows were lost while the peer was away. {self._reached()}")
        if not receipt["accepted"] and not receipt.get("held"):
            reasons = [error["reason"] for error in receipt["errors"]] or ["nothing was sent"]
            raise PeerdError(f"the peer accepted no row: {listing(reasons[:1], chars=200)}")

    def _send(self, batches: Iterable[Batch]) -> None:
        backlog, confirmed = self._backlog, 0.0
        for batch in batches:
            self._sent += _rows(batch)
            if self._piped:
                backlog.put(batch)
            else:
                backlog.sender.write(batch)
            if time.monotonic() > confirmed + _CONFIRM_SECONDS:
                accepted = (backlog.receipt() if self._piped else backlog.sender.confirm())["accepted"]
                confirmed = time.monotonic()
                source = self._file.source if self._file else None
                share = f", {source.position / source.size:.0%} of this file" if source and source.size else ""
                _progress(f"{accepted:,} rows accepted{share}")
        if self._piped:
            backlog.wait(time.monotonic())
        else:
            backlog.sender.confirm()

    def _warn_early(self, file: PointFile) -> None:
        """A pipe may never end, so each new reason to skip rows is told while it runs."""
        if (found := len(file.notes) + len(file.skipped)) > self._told:
            self._told = found
            _progress("")
            warn(file)

    def _reached(self) -> str:
        receipt = self._backlog.receipt()
        confirmed = receipt["accepted"] + receipt["rejected"] + receipt.get("held", 0)
        place = f" The last were from {self._file.name}." if self._file and self._file.rows else ""
        return f"The peer confirmed {confirmed:,} of the {self._sent:,} rows sent.{place}"

    def _leave_file(self) -> None:
        _progress("")
        if self._file:
            warn(self._file)
            self._skipped += self._file.skipped
            self._file = None


def _peers_names(file: Schema, peer: Schema) -> dict[str | None, str | None]:
    """What the peer calls each thing that a file may have under another name."""
    own, peers = ((*each.fields, each.label_field, each.time_field, each.vector_field) for each in (file, peer))
    return {name: theirs for name, theirs in zip(own, peers, strict=True) if name and theirs}


def _as_skipped(batch: Batch, names: dict[str | None, str | None]) -> Batch:
    rejects = {
        fault._replace(
            field=names.get(fault.field, fault.field),
            others=tuple(names[name] or name for name in fault.others),
            skipped=True,
        ): places
        for fault, places in batch.rejects.items()
    }
    return replace(batch, rejects=rejects)


def _say(text: str) -> None:
    _progress("")
    click.echo(text, err=True)


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{text}", err=True, nl=False)
