"""What the setting `mqtt` says: a broker, and a topic in which a level may stand for a label or a field."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from peerd.runtime.address import Address

LABEL, FIELD = "{label}", "{field}"

_URL = re.compile(r"mqtt(?P<secure>s?)://(?:(?P<user>[^/]*)@)?(?P<address>[^/@]+)/(?P<topic>[^\0]+)")


class Broker(NamedTuple):
    address: Address
    user: str | None
    secure: bool


class Match(NamedTuple):
    label: str | None
    field: str | None
    others: tuple[str, ...]  # The levels that `+` and `#` stood for.
    open_ended: bool  # Whether the last level is one of those.


class Subscription(NamedTuple):
    """
    >>> subscription = Subscription.parse("mqtts://me@hub/home/{label}/+/{field}")
    >>> str(subscription.broker.address), subscription.filter
    ('hub:8883', 'home/+/+/+')
    >>> subscription.match("home/hall/bme/co2")
    Match(label='hall', field='co2', others=('bme',), open_ended=False)
    """

    broker: Broker
    levels: tuple[str, ...]

    @classmethod
    def parse(cls, url: str) -> "Subscription":
        """No error quotes the URL, which could hold a password."""
        if not (match := _URL.fullmatch(url)):
            raise ValueError("write it as mqtt://[USER@]HOST[:PORT]/TOPIC, or with mqtts:// for TLS")
        if ":" in (match["user"] or "") or not re.fullmatch(r"(\[.*\]|[^:]+)(:\d+)?", match["address"]):
            raise ValueError("only a port may follow a colon; a password belongs in `mqtt_password_file`")
        levels = tuple(match["topic"].split("/"))
        partly = any(re.search("[+#{}]", level) for level in levels if level not in ("+", "#", LABEL, FIELD))
        if partly or "#" in levels[:-1] or max(levels.count(LABEL), levels.count(FIELD)) > 1:
            raise ValueError(f"+, #, {LABEL} and {FIELD} each stand for a whole level; # comes last, the last two once")
        address = Address.parse(match["address"], 8883 if match["secure"] else 1883)
        return cls(Broker(address, unquote(match["user"] or "") or None, bool(match["secure"])), levels)

    @property
    def filter(self) -> str:
        return "/".join("+" if level in (LABEL, FIELD) else level for level in self.levels)

    def match(self, topic: str) -> Match | None:
        levels = self.levels[2:] if self.levels[0] == "$share" else self.levels
        parts = topic.split("/")
        if levels[-1:] == ("#",):
            levels = levels[:-1] + ("+",) * (len(parts) - len(levels) + 1)
        pairs = list(zip(levels, parts, strict=False))
        if len(levels) != len(parts) or any(level not in (part, "+", LABEL, FIELD) for level, part in pairs):
            return None
        named, others = dict(pairs), tuple(part for level, part in pairs if level == "+")
        return Match(named.get(LABEL), named.get(FIELD), others, levels[-1] == "+")
