"""Model servers notice together when one of them starts to get a new kind of request.

Each server holds a `peerd.Peer` on its own event loop and adds the embedding of every request. Here three share one
process, and the embeddings are made up: unit vectors scattered around a few topics.

    python examples/embedding_drift.py
"""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

import numpy as np
from numpy.typing import NDArray

import peerd

DIM, WINDOW = 128, 2000
USUAL, NEW = [0, 1, 2, 3], [4]

random = np.random.default_rng(0)
topics = random.standard_normal((5, DIM))


def embed(subjects: Sequence[int], count: int) -> NDArray[np.float64]:
    """Stands in for your model."""
    vectors: NDArray[np.float64] = random.normal(topics[random.choice(subjects, count)], 0.4)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def server(name: str, join: str | None = None) -> peerd.Peer:
    # Across machines, listen on "0.0.0.0:7400" and give every server the same join list and key_file.
    # k is above the number of topics, so that a new one can get a centroid of its own.
    config = peerd.Config(
        name=name,
        dim=DIM,
        k=6,
        window=WINDOW,
        listen="127.0.0.1:0",
        join=[join] if join else [],
        ingest=None,
        http=None,
    )
    return peerd.Peer(config)


def show_distances(peer: peerd.Peer) -> None:
    """A request that is far from every centroid is unlike what the whole fleet has lately seen."""
    for label, subjects in (("usual", USUAL), ("new", NEW)):
        distances = np.array(peer.predict(embed(subjects, 200))["distances"])
        print(f"  {label} requests lie {distances.mean():.2f} from their nearest centroid")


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
        show_distances(america)

        print("A new topic turns up in asia alone. In america:")
        watching = asyncio.create_task(watch_for_drift(america))
        asia.add(embed(USUAL + NEW * 4, WINDOW))
        await watching
        show_distances(america)


if __name__ == "__main__":
    asyncio.run(main())
