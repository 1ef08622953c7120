"""The postings of the whole tree, kept at every peer.

A peer posts its own sites that are in trouble, and the root the peers that have left. Each peer tells each neighbour
of the postings that come from its own side of their link, so the postings of a peer that is cut off vanish with that
link.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from peerd import limits
from peerd.core.drift.questions import drift_monitor
from peerd.core.drift.sites import Site
from peerd.core.drift.view import SiteChanged
from peerd.core.events import Event
from peerd.core.local import Local
from peerd.core.news.channels import Channels
from peerd.core.news.messages import Below, Delivered, Posting, Postings, Senders, Subject, Told, Twice
from peerd.core.news.rejections import Rejections
from peerd.core.news.roll import Roll
from peerd.core.tree.links import Link
from peerd.core.tree.position import GAP
from peerd.errors import ProtocolError
from peerd.numerics.sources import Report
from peerd.wire.messages import NewsMessage

REVIEW_SECONDS = 10.0  # A site can be forgotten, or be heard of anew, with no event. So a peer looks again.


@dataclass(frozen=True, slots=True)
class PeerChanged(Event):
    """A peer anywhere in the tree has left it, or is back."""

    name: str
    gone: bool

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        message = f"peer {self.name!r} {'has left' if self.gone else 'is back in'} the tree"
        site = {"peer": self.name, "label": None, "state": "gone" if self.gone else "usual", "field": None, "by": None}
        return {"type": "site", "message": message, **site}

    @property
    def alarming(self) -> bool:
        return self.gone


@dataclass(frozen=True, slots=True)
class PeerLeft(Event):
    """The `left` event for the peers that were not neighbours of the one that left."""

    name: str

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        why = {"role": "peer", "reason": "the root no longer finds it"}
        return {"type": "left", "message": f"peer {self.name} left: {why['reason']}", "name": self.name, **why}


class Board:
    name = "notices"  # Its key in checkpoints.

    def __init__(self, local: Local) -> None:
        self._local, self._context, self._links = local, local.context, local.tree.links
        self.postings: dict[Subject, Posting] = {}
        self.channels = Channels(local)
        self.due = math.inf
        self._roll = Roll(local)
        self._rejections = Rejections(local)  # Under a baseline the drift monitor judges the sites.
        self.own: dict[Subject, Posting] = {}
        self._heard: dict[Link, dict[Subject, Posting]] = {}
        self._said: dict[Link, dict[Subject, Posting]] = {}
        self._announced: dict[str, None] = {}  # The peers that this one has said are gone.
        self._lost: deque[str] = deque(maxlen=limits.MAX_FANOUT)  # Neighbours, which have had their `left` event.
        self._started, self._polled = local.context.wall, -math.inf
        self._path = local.tree.position.path

    def wake(self) -> None:
        self.due = min(self.due, max(self._context.now, self._polled + GAP))

    def attached(self, link: Link) -> None:
        self._heard[link], self._said[link] = {}, {}
        self._roll.attached(link)
        self.channels.attached(link)
        self.wake()

    def detached(self, link: Link) -> None:
        del self._said[link]
        self._lost.append(link.peer.name)
        self._roll.detached(link, self._heard.pop(link))
        self.channels.detached(link)
        self.wake()

    def tree_changed(self) -> None:
        if self._path != (path := self._local.tree.position.path):
            self._path = path
            self.wake()

    def rejected(self, reports: Iterable[Report]) -> None:
        if drift_monitor(self._local).watch is None:
            self._rejections.note(reports)

    def window_changed(self) -> None:
        if self._rejections.counts:
            self.due = min(self.due, max(self._context.now, self._polled + self._context.settings.patience))

    def delivered(self, told: Iterable[Told], source: Link | None = None) -> None:
        self.channels.record(told, source)
        self.wake()

    def save(self) -> tuple[Told, ...] | None:
        """What people were last told. Without it, a restart would repeat a trouble, or leave its end untold."""
        return tuple(self.channels.told.values()) or None

    def receive(self, link: Link, message: NewsMessage) -> None:
        match message:
            case Below():
                self._roll.receive(link, message)
            case Twice(names):
                self._roll.probe_towards(set(names))
            case Senders():
                self.channels.receive(link, message)
            case Delivered(told):
                self.delivered(told, link)
            case Postings(changed, removed):
                heard = self._heard[link]
                for subject in removed:
                    heard.pop(subject, None)
                heard.update((posting.subject, posting) for posting in changed)
                if len(heard) > limits.MAX_POSTINGS:
                    raise ProtocolError("it sent too many postings")
        self.wake()

    def poll(self) -> None:
        self._polled = now = self._context.now
        name, told = self._context.settings.name, self.channels.told.values()
        doubted = [each.subject for each in told if each.subject.peer == name and each.state != "usual"]
        if drift_monitor(self._local).watch:
            self._rejections.forget()
        else:
            self._rejections.judge()
        self.own = self._own_postings(doubted)
        self.due = min(self._roll.poll(), now + REVIEW_SECONDS if self.own or doubted else math.inf)
        self.channels.poll()
        sides = [(None, self._roll.postings), (None, self.own), *self._heard.items()]
        known: dict[Subject, tuple[Link | None, Posting]] = {}
        for source, postings in sides:
            for subject, posting in postings.items():
                known.setdefault(subject, (source, posting))
        known = dict(itertools.islice(known.items(), limits.MAX_POSTINGS))
        self.postings = {subject: posting for subject, (_, posting) in known.items()}
        for link, said in self._said.items():
            side = {subject: posting for subject, (source, posting) in known.items() if source is not link}
            if side != said:
                changed = tuple(posting for subject, posting in side.items() if said.get(subject) != posting)
                self._links.send(link, Postings(changed, tuple(subject for subject in said if subject not in side)))
                self._said[link] = side
        self._announce()

    def _sites(self, doubted: list[Subject]) -> Iterable[Site]:
        if watch := drift_monitor(self._local).watch:
            return watch.of_note(each.label for each in doubted)
        return self._rejections.sites.values()

    def _own_postings(self, doubted: list[Subject]) -> dict[Subject, Posting]:
        """A site that is usual is posted only while it is `doubted`: people were last told that it is in trouble."""
        name, postings = self._context.settings.name, []
        sites = {Subject("site", name, site.label): site for site in self._sites(doubted)}
        for subject, site in sites.items():
            if site.state != "usual":
                event = SiteChanged(site).describe(self._context.settings.fields)
                postings.append(Posting(subject, site.state, self._context.wall, event["field"], event["by"]))
        for subject in doubted:
            # Under a baseline, a label that is not listed has not been heard since a restart, or for very long.
            unheard = subject.label is not None and drift_monitor(self._local).watch is not None
            if sites[subject].state == "usual" if subject in sites else not unheard:
                postings.append(Posting(subject, "usual", self._context.wall))
        standing = {(subject, posting.state): posting for subject, posting in self.own.items()}
        return {each.subject: standing.get((each.subject, each.state), each) for each in postings}

    def _announce(self) -> None:
        peers = {subject.peer: posting for subject, posting in self.postings.items() if subject.kind == "peer"}
        for name in list(self._announced):
            if name in self._roll.present or (name in peers and peers[name].state == "usual"):
                del self._announced[name]
                self._context.effects.append(PeerChanged(name, gone=False))
        for name, posting in peers.items():
            news = posting.state == "gone" and posting.since > self._started and name not in self._roll.present
            if news and name not in self._announced:
                self._announced[name] = None
                if name not in self._lost:
                    self._context.effects.append(PeerLeft(name))
                self._context.effects.append(PeerChanged(name, gone=True))
        self._announced = dict.fromkeys(list(self._announced)[-limits.MAX_POSTINGS :])
