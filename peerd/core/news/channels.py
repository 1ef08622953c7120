"""Which peer sends the notices for each address, and which notices have arrived there.

The most senior peer that has an address sends to it. All peers keep what was delivered, so the next sender neither
repeats a notice nor misses one.
"""

from collections.abc import Iterable

from peerd import limits
from peerd.core.local import Local
from peerd.core.news.messages import Delivered, Senders, Subject, Told
from peerd.core.tree.links import Link
from peerd.wire.messages import Rank


class Channels:
    def __init__(self, local: Local) -> None:
        self._links, self._own = local.tree.links, local.context.settings.channels
        self.told: dict[tuple[int, Subject], Told] = {}  # The one that was delivered last is last.
        self._heard: dict[Link, dict[int, Rank]] = {}
        self._said: dict[Link, Senders] = {}

    def sends(self, channel: int) -> bool:
        return all(self._links.rank < ranks[channel] for ranks in self._heard.values() if channel in ranks)

    def attached(self, link: Link) -> None:
        self._heard[link], self._said[link] = {}, Senders(())
        if self.told:
            self._links.send(link, Delivered(tuple(self.told.values())))

    def detached(self, link: Link) -> None:
        del self._heard[link], self._said[link]

    def receive(self, link: Link, message: Senders) -> None:
        self._heard[link] = dict(message.ranks)

    def record(self, delivered: Iterable[Told], source: Link | None) -> None:
        news = {}
        for told in delivered:
            key = told.channel, told.subject
            if key not in self.told or told.at > self.told[key].at:
                self.told.pop(key, None)
                self.told[key] = news[key] = told
        while len(self.told) > limits.MAX_TOLD:
            del self.told[next(iter(self.told))]
        for link in self._heard if news else ():
            if link is not source:
                self._links.send(link, Delivered(tuple(news.values())[-limits.MAX_TOLD :]))

    def poll(self) -> None:
        offers: dict[int, list[tuple[Rank, Link | None]]] = {each: [(self._links.rank, None)] for each in self._own}
        for link, ranks in self._heard.items():
            for channel, rank in ranks.items():
                offers.setdefault(channel, []).append((rank, link))
        # The second best is for the link that the best came from.
        best = {each: sorted(offers[each], key=lambda offer: offer[0])[:2] for each in sorted(offers)}
        for link, said in self._said.items():
            others = ((each, [rank for rank, source in two if source is not link]) for each, two in best.items())
            senders = Senders(tuple((each, ranks[0]) for each, ranks in others if ranks)[: limits.MAX_CHANNELS])
            if senders != said:
                self._said[link] = senders
                self._links.send(link, senders)
