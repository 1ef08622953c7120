"""A crowd of questions at every peer of a real tree at once: how many get whole answers, and what they cost."""

import argparse
import asyncio
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import numpy as np

from benchmarks.tables import bold, row, table
from peerd.runtime.sockets import allow_descriptors
from tests.fleet import Fleet
from tests.peers import request, wait_for

POINTS = 500  # At each peer.
QUESTIONS = {  # With the number of peers in an answer.
    "GET /tree": lambda answer: len(answer["peers"]),
    "GET /clusters": lambda answer: answer["peers"],
    "GET /clusters?k={number}": lambda answer: answer["peers"],
    "POST /rebuild": lambda answer: answer["kmeans"]["peers"],
    "POST /baseline": lambda answer: answer["points"] / POINTS,
    "GET /drift": lambda answer: answer["points"] / POINTS,
    "GET /sites?top=100": lambda answer: len(answer["sites"]),
    "GET /examples?n=1000": lambda answer: len({each["peer"] for each in answer["examples"]}),
}


async def crowd(peers, question, each):
    async def ask(peer, number):
        method, path = question.format(number=number).split()
        async with session.request(method, f"http://{peer.http}{path}") as response:
            if response.status != 200:
                return "503" if response.status == 503 else "wrong"
            return "whole" if QUESTIONS[question](await response.json()) == len(peers) else "wrong"

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return Counter(await asyncio.gather(*(ask(peer, 1 + number) for peer in peers for number in range(each))))


def messages(peers):
    return sum(peer.status()["traffic"]["messages_sent"] for peer in peers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=int, default=4)
    parser.add_argument("--each", type=int, default=200, help="requests at each peer")
    arguments = parser.parse_args()
    allow_descriptors()
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), arguments.peers, fanout=2) as fleet:
        peers = [fleet.start(index, microclusters=True) for index in range(arguments.peers)]
        fleet.await_tree()
        for index, peer in enumerate(peers):
            peer.send(np.random.default_rng(index).normal(size=(POINTS, 2)))
        wait_for(lambda: request(peers[0].http, "/clusters")[0] == 200, 300)
        table("Question", "Whole", "503", "Wrong", "Messages", "Seconds")
        for question in QUESTIONS:
            before, began = messages(peers), time.monotonic()
            found = asyncio.run(crowd(peers, question, arguments.each))
            wrong, seconds = bold(found["wrong"], found["wrong"]), f"{time.monotonic() - began:.1f}"
            row(question, found["whole"], found["503"], wrong, messages(peers) - before, seconds)


if __name__ == "__main__":
    main()
