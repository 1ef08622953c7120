"""Looks at the tree's state twice a second, and writes the notices that are due from this peer."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from peerd.core.drift.view import SiteStatus
from peerd.core.inputs import Notified
from peerd.core.news.messages import Posting, Subject, Told
from peerd.core.snapshot import timestamp
from peerd.errors import PeerdError
from peerd.runtime import drift
from peerd.runtime.notices import wording
from peerd.runtime.notices.outbox import Letter, Outbox
from peerd.runtime.notices.policy import Change, Policy, key
from peerd.runtime.service import Service

STEP_SECONDS = 0.5
TENURE_SECONDS = 2.0  # Every peer is alone for a moment as it starts or moves, and must not take that for its turn.
ASK_SECONDS = 3.0  # For the sites' present figures. A notice goes without them rather than late.


async def notify(service: Service, outbox: Outbox, after: float) -> None:
    """Until cancelled."""

    def delivered(told: Sequence[Told]) -> None:
        service.driver.give(Notified(told))
        if service.checkpoints:
            service.checkpoints.hurry()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(outbox.run(delivered))
        tasks.create_task(Notifier(service, outbox, after).run())


class Notifier:
    def __init__(self, service: Service, outbox: Outbox, after: float) -> None:
        self._service, self._outbox, self._policy = service, outbox, Policy(after)
        self._channels = service.driver.node.board.channels

    async def run(self) -> None:
        deposed = time.monotonic()  # When another peer was last the sender.
        while self._service.driver.running:
            now = time.monotonic()
            self._policy.watch(self._states(), now)
            if not self._channels.sends(self._outbox.channel):
                deposed = now
                self._outbox.letters.clear()  # The sender sees the same states, and tells what is still untold.
            elif now - deposed >= TENURE_SECONDS:
                await self._write(now)
            await asyncio.sleep(STEP_SECONDS)

    def _states(self) -> Iterator[Posting]:
        node, snapshot = self._service.driver.node, self._service.driver.snapshot()
        if node.tree.attendance.lack == "isolated":
            yield from (each for each in node.board.postings.values() if each.subject.peer == snapshot.name)
            return
        yield from node.board.postings.values()
        if (view := snapshot.drift) is None:
            yield Posting(Subject("drift"), "usual", 0)
        elif view.drifting is not None:
            yield Posting(Subject("drift"), "drifting" if view.drifting else "usual", view.since)
        if (view := snapshot.threshold) and view.exceeded is not None:
            yield Posting(Subject("threshold"), "exceeded" if view.exceeded else "usual", view.since)

    async def _write(self, now: float) -> None:
        outbox, promised = self._outbox, self._outbox.promised()

        def told(subject: Subject) -> Told | None:
            return promised.get(subject) or self._channels.told.get((outbox.channel, subject))

        if not (due := self._policy.take_due(told, now, time.time())):
            return
        snapshot, sites = self._service.driver.snapshot(), await self._sites(due)
        settings, wall = self._service.settings, time.time()
        for changes in due:
            event: dict[str, Any]
            match changes[0].posting.subject.kind:
                case "drift":
                    event = wording.of_drift(snapshot, settings.fields, sites)
                case "threshold":
                    event = wording.of_threshold(snapshot, settings.fields, self._service.scale, sites)
                case _:
                    event = wording.of_sites([change.posting for change in changes], sites)
            notice = {
                "time": timestamp(wall, "milliseconds"),
                **event,
                "cluster": settings.cluster,
                "sender": settings.name,
                "key": key(settings.cluster, changes),
                "text": f"peerd cluster {settings.cluster!r}: {event['message']}.",
            }
            outbox.put(Letter(notice, tuple(change.told(outbox.channel, wall) for change in changes)))

    async def _sites(self, due: Sequence[list[Change]]) -> list[SiteStatus]:
        if any(changes[0].posting.state not in ("usual", "gone") for changes in due):
            with suppress(TimeoutError, PeerdError):
                async with asyncio.timeout(ASK_SECONDS):
                    return (await drift.sites(self._service, wording.LISTED))["sites"]
        return []
