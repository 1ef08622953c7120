"""The notices that wait for one address. They go in order, and the first is tried until it arrives."""

import asyncio
import html
import re
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import msgspec

from peerd import limits
from peerd.core.news.messages import Subject, Told
from peerd.runtime.address import Address
from peerd.runtime.logs import log
from peerd.runtime.notices import addresses
from peerd.runtime.threads import in_thread

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 60.0
APPRISE_SECONDS = 6 * limits.NOTICE_SECONDS  # A service may take several requests, each with a deadline of its own.
# An answer that faults the notice itself must not hold up those behind it for ever.
REFUSED_FOR_GOOD, REFUSALS = (400, 413, 422), 6
_MENTION = re.compile(r"@(?=all|channel|everyone|here)", re.IGNORECASE)


class Letter(NamedTuple):
    notice: dict[str, Any]
    told: tuple[Told, ...]


class Undelivered(Exception):
    """Its text says why, and holds no part of the address."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Outbox:
    def __init__(self, number: int, address: str) -> None:
        self.name, self.channel = addresses.name(number, address), addresses.channel(address)
        self.sent = self.failures = self.dropped = 0
        self.failure: str | None = None  # Why the latest attempt failed, if it did.
        self.letters: deque[Letter] = deque()
        self._address, self._scheme = address, addresses.scheme(address)
        self._apprise = None if self._scheme in addresses.WEBHOOKS else addresses.apprise_for(number, address)
        self._filled = asyncio.Event()

    def promised(self) -> dict[Subject, Told]:
        """What the address will have been told once the waiting notices have arrived."""
        return {told.subject: told for letter in self.letters for told in letter.told}

    def put(self, letter: Letter) -> None:
        self.letters.append(letter)
        if len(self.letters) > limits.MAX_QUEUED_NOTICES:
            self.letters.popleft()
            self.dropped += 1
        self._filled.set()

    async def run(self, done: Callable[[tuple[Told, ...]], None]) -> None:
        attempts = refusals = 0
        while True:
            while not self.letters:
                self._filled.clear()
                attempts, refusals, self.failure = 0, 0, None
                await self._filled.wait()
            letter = self.letters[0]
            try:
                await (self._through_apprise if self._apprise else self._post)(letter.notice)
                self.sent, self.failure = self.sent + 1, None
            except Undelivered as error:
                attempts, self.failures = attempts + 1, self.failures + 1
                if self.failure != (failure := f"Notices do not reach {self.name}: {error}"):
                    log.warning("notices do not reach %s: %s; trying again", self.name, error)
                self.failure = failure
                refusals += error.status in REFUSED_FOR_GOOD
                if refusals < REFUSALS:
                    await asyncio.sleep(min(FIRST_RETRY_SECONDS * 2 ** min(attempts - 1, 16), LONGEST_RETRY_SECONDS))
                    continue
                self.dropped += 1
                log.warning("%s has refused a notice %d times, so it is dropped", self.name, refusals)
            attempts = refusals = 0
            if self.letters and self.letters[0] is letter:
                self.letters.popleft()
            done(letter.told)

    async def _post(self, notice: dict[str, Any]) -> None:
        # Chat services read <, > and & as markup, and a label must not be able to call everyone.
        text = _MENTION.sub("@\u200b", html.escape(notice["text"], quote=False))
        body, headers = msgspec.json.encode(notice | {"text": text}), {"Content-Type": "application/json"}
        proxied = not Address(urlsplit(self._address).hostname or "", 0).loopback
        timeout = aiohttp.ClientTimeout(total=limits.NOTICE_SECONDS)
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout, trust_env=proxied) as session,
                session.post(self._address, data=body, headers=headers, allow_redirects=False) as response,
            ):
                if response.status >= 300:
                    raise Undelivered(f"it answered {response.status}", response.status)
        except TimeoutError:
            raise Undelivered(f"it did not answer in {limits.NOTICE_SECONDS:g} s") from None
        except aiohttp.ClientConnectorCertificateError:  # Its own text may quote the host.
            raise Undelivered(
                "its certificate has expired, is for another name, or is from an authority that neither the system nor "
                "SSL_CERT_FILE lists"
            ) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Undelivered(f"the request failed ({type(error).__name__})") from None

    async def _through_apprise(self, notice: dict[str, Any]) -> None:
        """Programs read a topic, so it gets the whole notice. People read the rest."""
        target: Any = self._apprise
        body = msgspec.json.encode(notice).decode() if self._scheme.startswith("mqtt") else notice["text"]
        try:
            async with asyncio.timeout(APPRISE_SECONDS):
                if not await in_thread(lambda: target.notify(body=body, body_format="text")):
                    raise Undelivered("Apprise could not deliver it")
        except TimeoutError:
            raise Undelivered(f"Apprise did not answer in {APPRISE_SECONDS:g} s") from None
