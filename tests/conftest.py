import os
from contextlib import AsyncExitStack

import pytest

import peerd
from tests.peers import FREE_PORTS, PeerProcess


@pytest.fixture(scope="session", autouse=True)
def bytecode_for_processes(tmp_path_factory):
    """Where Python may write none, each process of the tests would compile every library again."""
    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("PYTHONDONTWRITEBYTECODE"):
            patch.delenv("PYTHONDONTWRITEBYTECODE")
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield


@pytest.fixture(autouse=True)
def no_settings_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PEERD_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def launch(tmp_path):
    """`launch(dim=2, ...)` starts a `peerd run` process that ends with the test."""
    started = []

    def start(**settings):
        started.append(PeerProcess(tmp_path / f"peer-{len(started)}.log", **settings))
        return started[-1]

    yield start
    for peer in started:
        peer.kill()


@pytest.fixture
async def embed():
    """`await embed(...)` starts a peer with real sockets and short timers on the test's own loop."""
    async with AsyncExitStack() as stack:

        async def start(**settings):
            shape = {} if "fields" in settings else {"dim": 2}
            config = peerd.Config(**{**FREE_PORTS, **shape, "k": 2, "tau": "50ms", "bucket": "10ms", **settings})
            return await stack.enter_async_context(peerd.Peer(config))

        yield start
