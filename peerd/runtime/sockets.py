"""Resolving names and opening listening sockets, with errors that say what to do."""

import errno
import os
import socket
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from peerd import limits
from peerd.errors import PeerdError
from peerd.runtime.address import Address, as_ip
from peerd.runtime.threads import in_thread


class Record(NamedTuple):
    family: socket.AddressFamily
    target: tuple[Any, ...]

    @property
    def address(self) -> Address:
        return socket_address(self.target)


def socket_address(name: tuple[Any, ...]) -> Address:
    return Address(str(as_ip(name[0])), name[1])


def bound(listener: socket.socket) -> Address:
    return socket_address(listener.getsockname())


async def resolve(address: Address) -> list[Record]:
    """Every record of the address, IPv4 first. Nothing is cached."""
    query = partial(socket.getaddrinfo, address.host, address.port, type=socket.SOCK_STREAM)
    try:
        found = query() if as_ip(address.host) else await in_thread(query)
    except UnicodeError as error:
        raise socket.gaierror(socket.EAI_NONAME, "not a host name") from error
    return sorted({Record(family, target) for family, _, _, _, target in found})[: limits.MAX_JOIN]


async def listen(address: Address, setting: str, *, movable: bool = False) -> socket.socket:
    """A listening socket. If its port is taken, a `movable` one takes any that is free."""
    dual = socket.has_dualstack_ipv6()
    try:
        record = (await resolve(address._replace(host=address.host or ("::" if dual else "0.0.0.0"))))[0]
        both = dual and record.family == socket.AF_INET6 and address.wildcard
        sock = socket.create_server(record.target, family=record.family, backlog=limits.MAX_LINKS, dualstack_ipv6=both)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise PeerdError(f"cannot listen on {address}: {cause(error)}. Set --{setting} to another.") from error
        if movable:
            return await listen(address._replace(port=0), setting)
        raise PeerdError(f"{address} is already in use. Stop what holds it, or set --{setting} to another.") from error
    sock.setblocking(False)
    return sock


def allow_descriptors() -> None:
    """For a process of peerd's own. The usual soft limit of 1,024 is below peerd's limits on connections."""
    try:
        import resource
    except ImportError:  # Windows has no such limit.
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * (limits.MAX_LINKS + limits.MAX_INGEST_CONNECTIONS + limits.MAX_HTTP_CONNECTIONS)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def cause(error: OSError) -> str:
    """The system's words for the error, without the number and the address that Python adds."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if type(error).__module__ == "builtins" and error.errno:
        return os.strerror(error.errno).lower()
    return error.strerror or str(error) or "the connection closed"
