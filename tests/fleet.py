"""Many `peerd run` processes with one key and one join list, each at an address that outlasts a restart."""

import signal
import time
from contextlib import contextmanager

from peerd.runtime.links.tls import write_key
from tests.peers import PeerProcess, free_address, wait_for


class Fleet:
    def __init__(self, folder, size, listed=1, addresses=None, **settings):
        """All join through the first `listed` addresses."""
        self._folder = folder
        self._addresses = addresses or _free_addresses(size)
        self._shared = {"dim": 2, "key_file": folder / "key", "join": self._addresses[:listed], **settings}
        self._own = {}
        self._frozen = {}
        self.peers = {}
        write_key(folder / "key")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for peer in [*self.peers.values(), *self._frozen.values()]:
            peer.kill()

    def start(self, index, **settings):
        """A peer that ran before keeps its settings."""
        own = self._own[index] = {**self._own.get(index, {}), **settings}
        place = {"name": f"p{index}", "listen": self._addresses[index]}
        self.peers[index] = PeerProcess(self._folder / f"p{index}.log", **{**self._shared, **place, **own})
        return self.peers[index]

    def stop(self, index, number=signal.SIGKILL):
        return self.peers.pop(index).stop(number)

    @contextmanager
    def frozen(self, index):
        peer = self._frozen[index] = self.peers.pop(index)
        peer.process.send_signal(signal.SIGSTOP)
        yield
        peer.process.send_signal(signal.SIGCONT)
        self.peers[index] = self._frozen.pop(index)

    def tree(self, members=None, deepest=99):
        """These peers' statuses by index, if they are one tree with nobody else in it; else None."""
        members = list(self.peers if members is None else members)
        statuses = {}
        for index in members:
            status = statuses[index] = self.peers[index].status()
            if status["peers"] != len(members) or status["depth"] > deepest:
                return None
        uplinks = {(status["parent"], status["name"]) for status in statuses.values() if status["parent"]}
        downlinks = {(status["name"], child) for status in statuses.values() for child in status["children"]}
        return statuses if uplinks == downlinks and len(uplinks) == len(members) - 1 else None

    def await_tree(self, members=None, deepest=99):
        """The seconds until `tree` held, which include one round of asking every peer."""
        began = time.monotonic()
        wait_for(lambda: self.tree(members, deepest), 180)
        return time.monotonic() - began

    def root(self):
        return next(index for index, status in wait_for(self.tree).items() if status["parent"] is None)


def _free_addresses(count):
    addresses = set()
    while len(addresses) < count:
        addresses.add(free_address())
    return list(addresses)
