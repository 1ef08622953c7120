"""A notice as plain data: the event that it tells of, with a `message` that names the site, the field and the size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from peerd.core.drift.view import LEADING, DriftChanged, SiteStatus, site_name
from peerd.core.monitors.threshold import ThresholdChanged
from peerd.core.news.messages import Posting
from peerd.core.snapshot import Snapshot, timestamp
from peerd.numerics import Floats

NAMED, LISTED = 5, 100  # Of the sites that share a notice: in its text, and in its `sites`.
VERBS = {
    "unusual": ("is unusual", "are unusual"),
    "rejecting": ("has its records rejected", "have their records rejected"),
    "silent": ("is silent", "are silent"),
    "gone": ("is gone", "are gone"),
    "usual": ("is back to usual", "are back to usual"),
}
PEER_VERBS = {"gone": ("has left the tree", "have left the tree"), "usual": ("is back in the tree", "are back")}


def of_drift(snapshot: Snapshot, fields: Sequence[str], sites: Sequence[SiteStatus]) -> dict[str, Any]:
    if snapshot.drift is None:
        message = "drift is no longer watched, since the baseline was removed"
        return {"type": "drift", "message": message, "drifting": False, "score": None}
    event = DriftChanged(snapshot.drift, ()).describe(fields)
    return _with_sites(event, sites) if event["drifting"] else event


def of_threshold(
    snapshot: Snapshot, fields: Sequence[str], scale: Floats, sites: Sequence[SiteStatus]
) -> dict[str, Any]:
    view, model = snapshot.threshold, snapshot.mean.model
    event: dict[str, Any] = ThresholdChanged(view.exceeded).describe(fields) | view.status()
    if view.distance is not None:
        event["message"] += (
            f": the mean is {_figure(view.distance)} from the reference, and the limit {_figure(view.threshold)}"
        )
    if not (view.exceeded and model):
        return event
    offsets = model.positions[0] - view.reference
    at = int(np.argmax(np.abs(offsets) / scale))
    event["message"] += f"; field {fields[at]!r} is off by {_figure(offsets[at], '+')}"
    return _with_sites(event | {"field": fields[at], "by": float(offsets[at])}, sites)


def of_sites(postings: Sequence[Posting], fresh: Sequence[SiteStatus]) -> dict[str, Any]:
    """All the postings have one state. The keys at the top are those of the first site."""
    latest: dict[object, SiteStatus] = {(site["peer"], site["label"], site["state"]): site for site in fresh}
    sites = [site(each, latest.get((each.subject.peer, each.subject.label, each.state))) for each in postings]
    sites.sort(key=lambda each: -each.get("score", 0))
    is_peer = postings[0].subject.kind == "peer"
    one, many = (PEER_VERBS if is_peer else VERBS).get(postings[0].state, VERBS["unusual"])
    if len(sites) == 1:
        message = f"{_name(sites[0])} {one}{_fault(sites[0])}"
    else:
        named = "; ".join(_name(each) + _fault(each) for each in sites[:NAMED])
        more = f"; and {len(sites) - NAMED} more" if len(sites) > NAMED else ""
        message = f"{len(sites)} {'peers' if is_peer else 'sites'} {many}: {named}{more}"
    return {"type": "site", "message": message, **sites[0], "count": len(sites), "sites": sites[:LISTED]}


def site(posting: Posting, fresh: SiteStatus | None = None) -> dict[str, Any]:
    """A fault has often grown since it was posted, so a `fresh` look gives its size."""
    subject, field, by = posting.subject, posting.field, posting.by
    if fresh and posting.state == "unusual":
        field, by = _furthest(fresh) or (field, by)
    posted = {"peer": subject.peer, "label": subject.label, "state": posting.state, "since": timestamp(posting.since)}
    return {**(fresh or {}), **posted, "field": field, "by": by}


def _with_sites(event: dict[str, Any], sites: Sequence[SiteStatus]) -> dict[str, Any]:
    leading = [each for each in sites if each["score"] and each["state"] in ("usual", "unusual")][:LEADING]
    if leading:
        field, by = _furthest(leading[0]) or (None, None)
        event["message"] += f"; {_name(leading[0])} stands out most{_fault({'field': field, 'by': by})}"
    return event | {"sites": leading}


def _furthest(status: SiteStatus) -> tuple[str, float] | None:
    return next(((field["name"], field["by"]) for field in status["fields"]), None)


def _figure(value: float, sign: str = "") -> str:
    """
    >>> _figure(8.01234, "+"), _figure(-123456)
    ('+8.012', '-123,500')
    """
    return format(float(f"{value:.4g}"), f"{sign},.12g")


def _name(each: Mapping[str, Any]) -> str:
    return site_name(each["peer"], each["label"])


def _fault(each: Mapping[str, Any]) -> str:
    if each["field"] is None:
        return ""
    if each["by"] is not None:
        return f", with field {each['field']!r} off by {_figure(each['by'], '+')}"
    count = each.get("rejected_by_field", {}).get(each["field"])
    return f", {f'{count:,}' if count else 'most'} for field {each['field']!r}"
