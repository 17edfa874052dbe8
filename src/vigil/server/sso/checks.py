"""Asks the provider about each person whose turn has come, whether or not they are signed in."""

import asyncio
import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from vigil.db.database import Database
from vigil.errors import Forbidden, Unauthorized, Unavailable
from vigil.orgs import identities
from vigil.orgs.identities import CLAIM_LIFE, Answer, Claim
from vigil.repeats import RepeatLog
from vigil.times import SECOND

if TYPE_CHECKING:
    from vigil.server.sso.provider import Provider

_AT_ONCE = 16
_ASKING_SECONDS = CLAIM_LIFE / SECOND / 2
_STOP_SECONDS = 3
_FAILED = "a person could not be confirmed"


class Checks:
    def __init__(self, db: Database, provider: "Provider") -> None:
        self._db = db
        self._provider = provider
        self.running: set[asyncio.Task[None]] = set()
        self._log = RepeatLog("vigil.sso")

    async def start_due(self) -> bool:
        """True if more may be due. A slow check holds up no other."""
        issuer, room = self._provider.settings.issuer, _AT_ONCE - len(self.running)
        if room < _AT_ONCE // 2:
            await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
            return True
        if not await self._db.read(identities.any_check_due, issuer):
            return False
        claims = await self._db.write_urgent(identities.claim_checks, issuer, room)
        for claim in claims:
            task = asyncio.create_task(self._check(claim))
            self.running.add(task)
            task.add_done_callback(self.running.discard)
        return len(claims) == room

    async def close(self) -> None:
        """Waits a little, since someone whose next refresh token is lost must sign in again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await asyncio.gather(*self.running)

    async def _check(self, claim: Claim) -> None:
        answer = Answer(claim.refresh_token)
        try:
            async with asyncio.timeout(_ASKING_SECONDS):
                await self._ask(claim, answer)
        except Forbidden:
            answer.dropped = True  # What the provider now says would not let them sign in.
        except Unavailable as fault:
            self._warn(fault.cause)
        except (Unauthorized, TimeoutError) as fault:
            self._warn(str(fault) or "the identity provider took too long")
        except Exception:
            logging.getLogger("vigil.sso").exception(_FAILED)
        await self._record(claim, answer)

    async def _ask(self, claim: Claim, answer: Answer) -> None:
        """Fills in `answer` step by step, so that a new refresh token survives a later fault."""
        tokens = await self._provider.refresh(claim.refresh_token)
        if tokens is None:
            answer.dropped = True
            return
        answer.refresh_token = tokens.refresh_token or claim.refresh_token
        answer.account = await self._provider.account(tokens, subject=claim.subject)

    async def _record(self, claim: Claim, answer: Answer) -> None:
        """Outlasts a database outage, since the answer may hold the only token that still works."""
        settings = self._provider.settings
        times = settings.check_every, settings.trust_for
        while True:
            try:
                return await self._db.write_urgent(identities.record_answer, claim, answer, *times)
            except Unavailable as fault:
                self._warn(fault.cause)
                await asyncio.sleep(1)

    def _warn(self, cause: str) -> None:
        self._log.write(logging.WARNING, _FAILED, {"cause": cause})
