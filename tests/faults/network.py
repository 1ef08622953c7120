"""A network on the virtual clock in which machines and links go wrong.

Links stay true to TCP: a frame that cannot pass waits, and arrives in order once it can, unless the link closes first.
A dial to a closed port fails at once; one that meets silence fails at the daemon's deadline.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable

from peerd import limits
from peerd.core import inputs
from peerd.sim.network import End, Host, Network


class FaultyNetwork(Network):
    """Machines are known by their peers' names, so a partition or a slow line outlasts a restart."""

    def __init__(self, seed: int = 0, delay: float | Callable[[], float] = 0.01, job_delay: float = 0.005) -> None:
        super().__init__(seed, delay, job_delay)
        self.records: dict[str, list[str]] = {}  # The addresses that a name resolves to.
        self.silent: set[str] = set()  # Addresses that swallow dials: behind NAT, or on a machine with no power.
        self.lag: dict[str, float] = {}  # Seconds added to each frame to or from a machine.
        self.throttle: dict[str, float] = {}  # Bits a second on each link of a machine.
        self._cuts: Counter[tuple[str, str]] = Counter()
        self._stalls: Counter[End] = Counter()
        self._held: dict[End, deque[bytes | None]] = {}
        self._frozen: dict[Host, list[inputs.Input]] = {}

    def cut_power(self, host: Host) -> None:
        """End a process without a word to its neighbours."""
        host.ends.clear()
        self.kill(host)
        if address := host.node.settings.address:
            self.silent.add(address)

    def freeze(self, host: Host, seconds: float) -> None:
        if host not in self._frozen:
            self._frozen[host] = []
            self.at(self.now + seconds, self._thaw, host)

    def cut(self, senders: Iterable[str], receivers: Iterable[str], seconds: float) -> None:
        """Nothing passes from these machines to those."""
        receivers = list(receivers)
        pairs = Counter((sender, receiver) for sender in senders for receiver in receivers)
        self._cuts += pairs
        self.at(self.now + seconds, self._mend, pairs)

    def partition(self, side: Iterable[str], other: Iterable[str], seconds: float) -> None:
        side, other = list(side), list(other)
        self.cut(side, other, seconds)
        self.cut(other, side, seconds)

    def stall(self, end: End, seconds: float) -> None:
        """Nothing reaches this end of one link, and the sender's buffer fills."""
        self._stalls[end] += 1
        self.at(self.now + seconds / 2, self._congest, end)
        self.at(self.now + seconds, self._unstall, end)

    def reset(self, end: End) -> None:
        """Break a link at this end alone. The other is left half open."""
        if end.host.ends.pop(end.link, None):
            self.tell(end.host, inputs.Closed(end.link, "the connection was reset", broken=True))

    def tell(self, host: Host, event: inputs.Input) -> None:
        if host in self._frozen:
            self._frozen[host].append(event)
        else:
            self._handle(host, event)

    def _handle(self, host: Host, event: inputs.Input) -> None:
        super().tell(host, event)

    def _thaw(self, host: Host) -> None:
        backlog = self._frozen.pop(host)
        # A process that wakes may find its sockets ready before its timers, or after.
        if self.rng.random() < 0.5:
            self._release()
        for event in backlog:
            self.tell(host, event)
        self._release()

    def _mend(self, pairs: Counter[tuple[str, str]]) -> None:
        self._cuts -= pairs
        self._release()

    def _congest(self, end: End) -> None:
        self.tell(end.other.host, inputs.Congested(end.other.link, end in self._stalls))

    def _unstall(self, end: End) -> None:
        self._stalls -= Counter([end])
        self._release()
        self._congest(end)

    def _blocked(self, end: End) -> bool:
        return end.host in self._frozen or end in self._stalls or (end.other.host.name, end.host.name) in self._cuts

    def _release(self) -> None:
        for end in [end for end in self._held if not self._blocked(end)]:
            for frame in self._held.pop(end):
                super()._arrive(end, frame)

    def _line(self, end: End) -> tuple[float, float]:
        (delay, bandwidth), names = super()._line(end), (end.host.name, end.other.host.name)
        lag = sum(self.lag.get(name, 0) for name in names)
        return max(delay, lag), min(self.throttle.get(name, bandwidth) for name in names)

    def _arrive(self, end: End, frame: bytes | None) -> None:
        if self._blocked(end):
            self._held.setdefault(end, deque()).append(frame)
        else:
            super()._arrive(end, frame)

    def _connect(self, host: Host, address: str) -> None:
        records = self.records.get(address, [address])
        failed, waited = not records, 0.0
        for record in records:
            target = self.listening.get(record)
            if record in self.silent or (target and not self._in_reach(host, target)):
                # The system of a frozen process still accepts connections.
                wait = limits.GREETING_SECONDS if target in self._frozen else limits.CONNECT_SECONDS
                failed, waited = True, max(waited, wait)
            elif target and host.alive:
                self._open(host, target, address)
            else:
                failed = True
        self.at(self.now + waited, self.tell, host, inputs.DialEnded(address, failed))

    def _in_reach(self, host: Host, target: Host) -> bool:
        cut = (host.name, target.name) in self._cuts or (target.name, host.name) in self._cuts
        return not (cut or host in self._frozen or target in self._frozen)
