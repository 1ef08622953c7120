"""Two Linux network namespaces that belong to a benchmark, joined by pairs of virtual interfaces."""

import subprocess
import sys
from contextlib import contextmanager

import psutil


def enter_namespace(command):
    """Run a command in a network namespace of its own, where it may make interfaces."""
    subprocess.run(["unshare", "--user", "--map-root-user", "--net", *command], check=True)


def ip(side, words):
    subprocess.run([*side, "ip", *words.split()], check=True)


@contextmanager
def two_namespaces(*interfaces):
    """Gives the prefixes that run a command in this namespace and in a second. Interface i has 10.0.i.1 and .2."""
    if any(interface.isup for interface in psutil.net_if_stats().values()):
        sys.exit("this part must run in a fresh network namespace")
    command = ["unshare", "--net", "sh", "-c", "echo; read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        sides = [[], ["nsenter", "--target", str(holder.pid), "--net"]]
        for net, name in enumerate(interfaces):
            ip([], f"link add name {name} type veth peer name {name} netns {holder.pid}")
            for number, side in enumerate(sides, 1):
                ip(side, f"address add 10.0.{net}.{number}/24 dev {name}")
                # The interface carries what a wire would: no IPv6 announcements, and no packets over its MTU.
                ip(side, f"link set {name} addrgenmode none gso_max_segs 1")
                ip(side, f"link set {name} up")
                ip(side, "link set lo up")
        yield sides
