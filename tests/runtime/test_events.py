import json
import logging
from types import SimpleNamespace

from peerd import limits
from peerd.core.events import NeighbourJoined, Refused
from peerd.runtime import events
from peerd.runtime.links import refusals
from peerd.runtime.logs import JsonFormatter, TextFormatter


def hub():
    return events.Events(["x"])


async def test_a_reader_that_falls_behind_is_cut_off_with_no_gap():
    source = hub()
    with source.subscribe() as notices:
        for _ in range(10 * limits.MAX_QUEUED_EVENTS):
            source.publish(NeighbourJoined("a", "child"))
        assert [notice["id"] async for notice in notices] == list(range(1, limits.MAX_QUEUED_EVENTS + 1))


async def read(source, after):
    with source.subscribe(after) as notices:
        source.close()
        return [notice["type"] if notice["type"] == "gap" else notice["id"] async for notice in notices]


async def test_a_reader_whose_id_cannot_be_continued_gets_a_gap():
    source = hub()
    assert [await read(source, after) for after in (0, 7)] == [[], ["gap"]]
    for _ in range(3):
        source.publish(NeighbourJoined("a", "child"))
    assert await read(source, 2) == ["gap", 1, 2, 3]  # No reader had this id from this process.
    assert [await read(source, after) for after in (0, 2, 3, 500)] == [[1, 2, 3], [3], [], ["gap", 1, 2, 3]]
    for _ in range(events.RECENT + 1):
        source.publish(NeighbourJoined("a", "child"))
    assert (await read(source, 3))[:2] == ["gap", 5]
    assert (await read(source, 4))[0] == (await read(source, 0))[0] == 5


def test_a_refusal_is_told_once_an_incident_and_a_flood_is_only_counted(caplog, monkeypatch):
    source = hub()
    for _ in range(3):
        for number in range(1000):
            source.publish(Refused(f"peer {number}", "wrong key"))
    assert (len(caplog.records), source.counts["refused",]) == (limits.REFUSALS_IN_MIND, 3000)
    monkeypatch.setattr(refusals, "INCIDENT_SECONDS", -1)
    source.publish(Refused("peer 0", "wrong key"))
    assert len(caplog.records) == limits.REFUSALS_IN_MIND + 1


def test_a_peer_that_is_not_up_yet_is_a_hint_at_once_and_a_warning_once_it_lasts(caplog, monkeypatch):
    source, absent = hub(), refusals.Unreachable("hub:7400", "connection refused")
    for now, event, warnings in (
        (0, absent, 0),
        (1, absent, 0),
        (2, NeighbourJoined("hub", "parent"), 0),
        (60, absent, 0),
        (70, absent, 1),
        (80, absent, 1),
    ):
        monkeypatch.setattr(refusals, "time", SimpleNamespace(monotonic=lambda now=now: now))
        source.publish(event)
        assert [record.levelname for record in caplog.records].count("WARNING") == warnings
        assert len(source.refusals.latest()) == (event is absent)


def test_a_name_cannot_forge_a_log_line(caplog):
    caplog.set_level(logging.INFO)
    name = "%s\n2030 ERROR \x1b[31m\u2028"
    hub().publish(NeighbourJoined(name, "child"))
    text, line = (formatter.format(caplog.records[0]) for formatter in (TextFormatter(), JsonFormatter()))
    assert text.isprintable()
    assert line.isprintable()
    assert json.loads(line)["name"] == name
