"""A batch with its labels, times and faults, as `Client` and `peerd feed` send it in a msgpack extension."""

from typing import Annotated, Literal

import msgspec
import numpy as np

from peerd import limits
from peerd.points.batch import Batch, Fault, no_points
from peerd.points.schema import Schema

Label = Annotated[str, msgspec.Meta(min_length=1, max_length=limits.MAX_LABEL_CHARS)]


class AnnotatedBatch(msgspec.Struct, omit_defaults=True):
    rows: bytes
    type: Literal["<f4", "<f8"] = "<f8"
    labels: list[Label | None] | None = None
    times: list[float] | None = None
    rejects: list[tuple[Fault, list[int]]] = []
    partial: bool = False


def encode_batch(batch: Batch) -> bytes:
    kind: Literal["<f4", "<f8"] = "<f4" if batch.points.dtype == np.float32 else "<f8"
    labels = list(batch.labels) if batch.labels else None
    times = None if batch.times is None else batch.times.tolist()
    rejects = [(fault, list(places)) for fault, places in batch.rejects.items()]
    rows = batch.points.astype(kind, copy=False).tobytes()
    return msgspec.msgpack.encode(AnnotatedBatch(rows, kind, labels, times, rejects, batch.partial))


def decode_batch(schema: Schema, body: bytes) -> Batch:
    """One whose parts do not fit together is one rejected record."""
    try:
        sent = msgspec.msgpack.decode(body, type=AnnotatedBatch)
        rows = np.frombuffer(sent.rows, sent.type).reshape(-1, schema.dim)
        places = [place for _, some in sent.rejects for place in some]
        count = len(rows) + len(places)
        if count > limits.MAX_BATCH_RECORDS or len(set(places) & set(range(count))) < len(places):
            raise ValueError
        if any(each is not None and len(each) != count for each in (sent.labels, sent.times)):
            raise ValueError
    except (msgspec.DecodeError, ValueError, RecursionError):
        problem = f"extension type 3 must hold one annotated batch of up to {limits.MAX_BATCH_RECORDS} records"
        return no_points(schema.dim, Fault(problem))
    rejects: dict[Fault, list[int]] = {}
    for fault, some in sent.rejects:
        known = fault.field in schema.fields or fault.field in schema.names.exact  # Each field is a series in /metrics.
        fault = fault._replace(problem=(fault.problem if known else str(fault))[: 2 * limits.MAX_NAME_CHARS])
        rejects.setdefault(fault if known else fault._replace(field=None), []).extend(some)
    times = None if sent.times is None else np.maximum(sent.times, -1e11)
    rejects = {fault: sorted(some) for fault, some in rejects.items() if some}
    return Batch(rows, rejects, sent.labels, times, sent.partial and bool(schema.hold))
