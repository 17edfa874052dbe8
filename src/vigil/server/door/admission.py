"""Every request passes through here: it is admitted under its key's share, or turned away."""

import asyncio
import logging
import resource
from collections import Counter

from aiohttp import web
from aiohttp.http import HttpProcessingError

from vigil.errors import NotJson, Refusal, TooLarge, TooManyRequests, TooSlow, Unavailable
from vigil.jsontext import parsed_size
from vigil.orgs.keys import Key
from vigil.orgs.last_use import RecentUses
from vigil.repeats import RepeatLog
from vigil.server.door.auth import NOBODY
from vigil.server.door.connections import Connections
from vigil.server.door.shares import MIB, SMALL_CALL_BYTES, Quota, Shares
from vigil.times import Clock

MAX_BODY_BYTES = 2 * MIB
# This is the most that is read without a key, and the most that counts as an urgent request.
SMALL_BODY_BYTES = 32 * 1024
BODY_SECONDS = 30

_FILES_KEPT_FREE = 64  # The database, the workers and the log need these.
_SENDERS_MOST_FILES = 4096
_LONGEST_REFUSAL_SECONDS = 3
_REFUSALS_A_SECOND = 500
_DISCARDED_BYTES_A_SECOND = 64 * MIB


class Door:
    def __init__(self, storage_per_minute: int, clock: Clock) -> None:
        most = _most_connections()
        self.connections = Connections(most)
        self.shares = Shares(most, storage_per_minute, clock)
        self.throttled: Counter[tuple[int, int, str]] = Counter()  # by org, key and limit
        self.uses = RecentUses(clock)
        self.log = RepeatLog("vigil.api")


def _most_connections() -> int:
    """What is left of the open files after the sender's part, which is nine sixteenths."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = files if 0 <= files < 10_240 else 10_240
    return max(16, files - min(files, _SENDERS_MOST_FILES) * 9 // 16 - _FILES_KEPT_FREE)


class Admission:
    """What one request has taken of its key's share. `leave` must follow, whatever happens."""

    def __init__(self, door: Door, request: web.Request) -> None:
        self._door = door
        self._request = request
        self._connection = door.connections.by_handler.get(request.protocol)
        self.key = NOBODY
        self.share = door.shares.of(NOBODY)
        self.processor = self.share.processor
        self.wait_refused = False
        self._slot: Quota | None = None  # This is the share's requests, or its waits.
        self._held = 0
        self._urgent = False

    def admit(self, key: Key, *, urgent: bool = False) -> None:
        """An urgent request with a small body is never refused."""
        if key is NOBODY:
            return  # It has no share. Its connection counts as idle, and may be dropped as such.
        self.key, self.share = key, self._door.shares.of(key)
        self._door.uses.note(key)
        self.processor = self.share.processor
        self._urgent = urgent and (self._request.content_length or 0) <= SMALL_BODY_BYTES
        if connection := self._connection:
            self._door.connections.mark_busy(connection)
            connection.owner = key.id
        if not (self.share.requests.has_room(1) or self._urgent):
            raise TooManyRequests("this key has too many requests in flight", "requests")
        self._slot = self.share.requests
        self._slot.add(1)

    async def read_body(self) -> bytes:
        """A stated length is charged before the first byte, and a chunked body as it arrives."""
        content, stated = self._request.content, self._request.content_length
        self._charge(0, stated or 0)
        try:
            if stated is not None and content.is_eof():
                return content.read_nowait()
            chunks, size = [], 0
            async with asyncio.timeout(BODY_SECONDS):
                while chunk := await content.readany():
                    if stated is None:
                        self._charge(size, size + len(chunk))
                    chunks.append(chunk)
                    size += len(chunk)
            return b"".join(chunks)
        except TimeoutError:
            raise TooSlow(f"the body took over {BODY_SECONDS} s to arrive; send it again") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise NotJson("the body was cut short or badly framed; send it again") from None

    def hold_parsed(self, text: bytes) -> None:
        """Charges for JSON that stays in memory as objects, which can take fifty times as much."""
        if len(text) > SMALL_CALL_BYTES:
            self._hold(parsed_size(text) - len(text), len(text))

    def count_stored(self, size: int) -> None:
        """Charges for what the server derives from a call, since a short one can yield much."""
        if size > SMALL_CALL_BYTES:
            self._hold(size, size)
            self._store(size - SMALL_CALL_BYTES)

    def reserve_stored(self, size: int) -> None:
        """Charges for rows that a call may add. They have no discount, however small they are."""
        self._store(size)

    def refund_stored(self, size: int) -> None:
        self.share.storage.refund(size)

    def count_as_small_calls(self, count: int) -> None:
        """The body turned out to be a batch, and each item of it has the small call's discount."""
        counted = max(0, self._request.content.total_bytes - SMALL_CALL_BYTES)
        self.share.storage.refund(min(counted, max(0, count - 1) * SMALL_CALL_BYTES))

    @property
    def is_waiting(self) -> bool:
        return self._slot is self.share.waits

    def start_waiting(self) -> bool:
        """False if the key has no wait left. Waits may fill only half of the held bytes."""
        share = self.share
        if self.is_waiting:
            return True
        if not share.waits.has_room(1) or (
            self._held > SMALL_CALL_BYTES and not share.held.has_room(share.held.used)
        ):
            self._report(TooManyRequests("this key has too many waits", "waits"))
            self.wait_refused = True
            return False
        share.requests.add(-1)
        self._slot = share.waits
        self._slot.add(1)
        return True

    async def turn_away(self, refusal: Refusal) -> None:
        """Logs a 429 or a 503."""
        self._give_back()
        self._report(refusal)
        if refusal.status in (401, 429) or not self._request.content.is_eof():
            await self.space_out()

    async def space_out(self) -> None:
        """Delays a refusal that follows many others, since a client can repeat it for free."""
        self._give_back()
        content = self._request.content
        size = min(self._request.content_length or 0, MAX_BODY_BYTES)
        now, share = asyncio.get_running_loop().time(), self.share
        pause = min(share.next_refusal - now, _LONGEST_REFUSAL_SECONDS)
        cost = 1 / _REFUSALS_A_SECOND + size / _DISCARDED_BYTES_A_SECOND
        share.next_refusal = now + max(0, pause) + cost
        if pause > 0 and (connection := self._connection) and not content.exception():
            # Meanwhile, the rest of the body waits in the kernel and not in this process.
            content.read_nowait()
            connection.unclaimed = 0
            connection.transport.pause_reading()
            await asyncio.sleep(pause)
            connection.transport.resume_reading()

    def leave(self, response: web.Response | None) -> None:
        """`response` is None if the client has gone."""
        self._give_back()
        if connection := self._connection:
            # aiohttp goes on to read and discard what is left of the body.
            unread = (self._request.content_length or 0) - self._request.content.total_bytes
            connection.unclaimed = -min(unread, 4 * MAX_BODY_BYTES) if unread > 0 else 0
        if response is not None and type(response.body) is bytes:
            self._door.connections.count_bytes(len(response.body))

    def _charge(self, before: int, size: int) -> None:
        """The body has grown from `before` bytes to `size`."""
        if size > SMALL_BODY_BYTES and self.key is NOBODY:
            raise TooLarge(f"without a key, a body can be at most {SMALL_BODY_BYTES >> 10} KiB")
        if size > MAX_BODY_BYTES:
            raise TooLarge(f"the body is over {MAX_BODY_BYTES // MIB} MiB; send less at a time")
        if self.key is NOBODY or (self._urgent and size <= SMALL_BODY_BYTES):
            return
        self._hold(size - before, size)
        self._store(size - max(before, SMALL_CALL_BYTES))
        if self._connection:
            self._connection.unclaimed -= size - before

    def _store(self, amount: int) -> None:
        storage = self.share.storage
        if amount > 0 and (retry_after := storage.spend(amount)):
            problem = f"this key has stored its {storage.per_minute / MIB:g} MiB for a minute"
            raise TooManyRequests(problem, "stored_bytes", retry_after)

    def _hold(self, amount: int, body_size: int) -> None:
        """A small call always fits, and so does a key's only large one."""
        held = self.share.held
        large = body_size > (SMALL_BODY_BYTES if self._urgent else SMALL_CALL_BYTES)
        if large and not held.has_room(amount) and held.used - self._held > MIB:
            raise TooManyRequests("this key's requests in flight are too large", "held_bytes")
        held.add(amount)
        self._held += amount

    def _give_back(self) -> None:
        if self._slot:
            self._slot.add(-1)
        self.share.held.add(-self._held)
        self._slot, self._held = None, 0
        if self._connection:
            self._door.connections.mark_idle(self._connection)

    def _report(self, refusal: Refusal) -> None:
        key, log = self.key, self._door.log
        if isinstance(refusal, TooManyRequests):
            self._door.throttled[key.org_id, key.id, refusal.limit] += 1
            fields = {"org": key.org, "key": key.name, "key_id": key.id, "limit": refusal.limit}
            log.write(logging.WARNING, "a key is past its share", fields)
        elif isinstance(refusal, Unavailable):
            log.write(logging.ERROR, "answered 503", {"cause": refusal.cause})
