"""Model servers notice together when one of them starts to get a new kind of request.

Each server holds a `peerd.Peer` on its own event loop and adds the embedding of every request. Here three share one
process.

    python examples/embedding_drift.py                    # made-up embeddings
    python examples/embedding_drift.py a.npy b.npy c.npy  # your own: a file a topic, and the last is the new one

The made-up ones are shaped like those of a sentence model, where a request lies further from its own topic's centre
than topics lie from each other. Distances then hardly tell a new topic from a usual one, but the nearest centroid does.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack

import numpy as np
from numpy.typing import NDArray

import peerd

WINDOW = 2000

random = np.random.default_rng(0)
topics = [np.load(path) for path in sys.argv[1:]] or [
    random.normal(center, 2.2, (2000, 384)) for center in random.standard_normal((6, 384))
]
DIM, USUAL, NEW = topics[0].shape[1], list(range(len(topics) - 1)), [len(topics) - 1]


def embed(subjects: Sequence[int], count: int) -> NDArray[np.float32]:
    """Stands in for your model."""
    return np.array([random.choice(topics[subject]) for subject in random.choice(subjects, count)], np.float32)


def server(name: str, join: str | None = None) -> peerd.Peer:
    # Across machines, listen on "0.0.0.0:7400" and give every server the same join list and key_file.
    # k is above the number of usual topics, so that a new one can get a centroid of its own.
    config = peerd.Config(
        name=name,
        dim=DIM,
        k=len(USUAL) + 1,
        normalize=True,
        window=WINDOW,
        listen="127.0.0.1:0",
        join=[join] if join else [],
        ingest=None,
        http=None,
    )
    return peerd.Peer(config)


def show_where_new_requests_go(peer: peerd.Peer) -> None:
    usual, new = (Counter(peer.predict(embed(subjects, 1000))["ids"]) for subjects in (USUAL, NEW))
    ((cluster, count),) = new.most_common(1)
    print(
        f"  cluster {cluster} gets {count / 1000:.0%} of the new requests, and {usual[cluster] / 1000:.0%} of the usual"
    )


async def watch_for_drift(peer: peerd.Peer) -> None:
    async for event in peer.events():
        if event["type"] == "model" and event["monitor"] == "kmeans":
            print(f"  {event['message']}")
            if event["added"]:
                return


async def main() -> None:
    async with AsyncExitStack() as stack:
        europe = await stack.enter_async_context(server("europe"))
        america = await stack.enter_async_context(server("america", europe.addresses["listen"]))
        asia = await stack.enter_async_context(server("asia", europe.addresses["listen"]))
        while europe.status()["peers"] < 3:
            await asyncio.sleep(0.1)

        print("All three servers get the usual requests. In america:")
        for peer in (europe, america, asia):
            peer.add(embed(USUAL, WINDOW))
        await america.rebuild()  # A model would come by itself. This waits for one that has every request in it.
        show_where_new_requests_go(america)

        print("A new topic turns up in asia alone. In america:")
        watching = asyncio.create_task(watch_for_drift(america))
        asia.add(embed(USUAL + NEW * len(USUAL), WINDOW))
        await asyncio.wait_for(watching, 30)
        show_where_new_requests_go(america)


if __name__ == "__main__":
    asyncio.run(main())
