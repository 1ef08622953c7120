"""What a sender is told: how its records fared, and how the peer reads them."""

from heapq import nsmallest
from typing import Any, NotRequired, TypedDict

from peerd import limits
from peerd.points.batch import Batch
from peerd.points.schema import Schema

_SETTINGS = ("label_field", "time_field", "vector_field", "hold", "missing", "bounds")


class RecordError(TypedDict):
    record: int
    reason: str


class Receipt(TypedDict):
    accepted: int
    rejected: int
    errors: list[RecordError]
    fields: list[str]
    window: int
    held: NotRequired[int]  # With `hold`: the records that were kept for a later point.
    settings: NotRequired[dict[str, Any]]  # Those that a sender needs in order to read records as the peer would.
    error: NotRequired[str]  # Why the peer stopped reading.


def schema_of(receipt: Receipt) -> Schema:
    settings = {name: value for name, value in receipt.get("settings", {}).items() if name in _SETTINGS}
    settings["missing"] = tuple(settings.get("missing", ()))
    settings["bounds"] = {name: tuple(ends) for name, ends in settings.get("bounds", {}).items()}
    return Schema(tuple(receipt["fields"]), **settings)


def _settings(schema: Schema) -> dict[str, Any]:
    """JSON has no infinity, and no value beyond the largest is taken anyway."""
    most = limits.MAX_VALUE
    settings = {name: getattr(schema, name) for name in _SETTINGS}
    settings["missing"] = [marker for marker in schema.missing if abs(marker) <= most]
    settings["bounds"] = {name: [max(low, -most), min(high, most)] for name, (low, high) in schema.bounds.items()}
    return {name: value for name, value in settings.items() if value}


class Count:
    """The totals of one connection or request."""

    def __init__(self) -> None:
        self.records = self.accepted = self.rejected = self.held = 0
        self.errors: list[RecordError] = []

    def add(self, batch: Batch) -> None:
        if batch.rejects:
            rejects = [(fault, places) for fault, places in batch.rejects.items() if not fault.skipped]
            room = limits.MAX_RECEIPT_ERRORS - len(self.errors)
            first = nsmallest(room, ((place, str(fault)) for fault, places in rejects for place in places[:room]))
            self.errors += [{"record": self.records + place + 1, "reason": reason} for place, reason in first]
            self.rejected += sum(len(places) for _, places in rejects)
        self.records += batch.records
        self.accepted += len(batch.points)
        self.held += len(batch.held)

    def receipt(self, schema: Schema, window: int) -> Receipt:
        receipt = Receipt(
            accepted=self.accepted,
            rejected=self.rejected,
            errors=[*self.errors],
            fields=[*schema.fields],
            window=window,
        )
        if schema.hold:
            receipt["held"] = self.held
        if settings := _settings(schema):
            receipt["settings"] = settings
        return receipt
