"""What a peer does with a model that its parent offers. Whatever it does, its version never falls."""

from enum import Enum, auto

from peerd.core.models.messages import Install
from peerd.model import Model, to_supersede


class Move(Enum):
    ADOPT = auto()  # Take the model, start every ledger afresh, and pass it on.
    RESUME = auto()  # The peer has this model already, so only the uplink's ledger starts afresh.
    REBASE = auto()  # It has this model, but keeps its ledgers about another base, as after a restart.
    YIELD = auto()  # Keep the present model until the root has superseded it.
    INSIST = auto()  # The same, and the root's next model is to take its ids from this one.
    IDLE = auto()  # Neither end has a model.


def handover(offer: Install, base: Model | None, held: Model | None, holders: int) -> Move:
    """`held` is this peer's model and `base` the last that waves built. `holders` counts the peers of its subtree."""
    offered = offer.base and (offer.nudged or offer.base)
    if not (held and base):
        return Move.ADOPT if offered else Move.IDLE
    if not (offered and offer.base):
        return Move.INSIST
    if offered.key == held.key:
        return Move.RESUME if offer.base.key == base.key else Move.REBASE
    # When two trees merge, ids follow the side with more peers. Between equals, they follow the wider model.
    merging = offer.holders is not None and offered.builder != held.builder
    if merging and (holders, held.peers) > (offer.holders or 0, offered.peers):
        return Move.INSIST
    return Move.ADOPT if offered.version > to_supersede(held.version) else Move.YIELD
