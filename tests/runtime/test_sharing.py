import asyncio
import threading

import numpy as np
import pytest

from peerd import limits
from peerd.errors import BusyError
from peerd.runtime.sharing import Sharing
from peerd.runtime.threads import Lane
from tests.peers import until
from tests.runtime.http.web import call


async def test_a_request_joins_only_work_that_has_not_begun():
    sharing, begun, go = Sharing(), [], asyncio.Event()

    async def work():
        begun.append(number := len(begun))
        await go.wait()
        return number

    first = asyncio.create_task(sharing.run("kind", 1, work))
    await until(lambda: begun)
    later = asyncio.gather(*(sharing.run("kind", arguments, work) for arguments in (1, 2, 1, 2, 1)))
    go.set()
    assert [await first, *await later] == [0, 1, 2, 1, 2, 1]


async def test_work_stops_when_its_last_caller_leaves():
    sharing, log = Sharing(), []

    async def work(held):
        log.append("begun")
        held.callback(log.append, "released")
        await asyncio.Event().wait()

    async def use(arguments):
        async with sharing.using("kind", arguments, work):
            pass

    callers = [asyncio.create_task(use(arguments)) for arguments in (1, 1, 2)]
    await until(lambda: log)
    for expected in (["begun"], ["begun"], ["begun", "released"]):
        callers[-1].cancel()
        await asyncio.wait([callers.pop()])
        assert log == expected
    assert await sharing.run("kind", 2, lambda: asyncio.sleep(0, "free")) == "free"


async def test_different_questions_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_QUESTIONS", 2)
    sharing = Sharing()
    asked = (sharing.run("kind", arguments, lambda: asyncio.sleep(0)) for arguments in (1, 2, 3, 1))
    assert [isinstance(each, BusyError) for each in await asyncio.gather(*asked, return_exceptions=True)] == [
        0,
        0,
        1,
        0,
    ]


async def test_a_job_that_was_left_keeps_its_lane_until_it_ends():
    lane, log, go = Lane(), [], threading.Event()
    left = asyncio.create_task(lane.run(lambda: (log.append("begun"), go.wait(), log.append("ended"))))
    dropped, last = (asyncio.create_task(lane.run(lambda name=name: log.append(name))) for name in ("dropped", "last"))
    await until(lambda: log)
    left.cancel()
    dropped.cancel()
    await asyncio.wait([left, dropped])
    go.set()
    await last
    assert log == ["begun", "ended", "last"]


@pytest.fixture
async def pair(embed):
    root = await embed(k=3)
    child = await embed(k=2, join=root.addresses["listen"])
    await until(lambda: child.status()["peers"] == 2)
    return root, child


async def test_a_crowd_of_questions_gets_whole_answers_from_few_waves(pair):
    root, child = pair
    root.add([[number, number % 7] for number in range(300)])
    await child.rebuild()
    before = child.status()["traffic"]["messages_sent"]
    crowd = [ask() for ask in (child.tree, child.sites, child.rebuild) for _ in range(200)]
    answers = await asyncio.gather(*crowd)
    assert {len(tree["peers"]) for tree in answers[:200]} == {2}
    assert {sites["sites"][0]["points"] for sites in answers[200:400]} == {300}
    assert {status["kmeans"]["peers"] for status in answers[400:]} == {2}
    assert child.status()["traffic"]["messages_sent"] - before < 100
    assert answers[0] is not answers[1]


async def test_baselines_that_replace_each_other_are_all_answered_with_a_measurement(pair):
    pair[0].add(np.random.default_rng(0).normal(size=(1000, 2)))
    drafts = [await pair[0].draft_baseline() for _ in range(6)]
    answers = await asyncio.gather(*(peer.set_baseline(draft) for draft in drafts for peer in pair))
    assert {answer["points"] for answer in answers} == {1000}


async def test_points_that_were_sent_before_a_question_count(pair):
    root, child = pair

    async def send_and_ask(delay):
        await asyncio.sleep(delay / 2000)
        root.add([[delay, 1]])
        sent = root.status()["window"]["points"]
        return sum(peer["points"] for peer in (await call(child, "/tree"))[1]["peers"]) >= sent

    assert all(await asyncio.gather(*map(send_and_ask, range(40))))
