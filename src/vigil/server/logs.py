"""The server's log: one line of `key=value` pairs a record. `extra={"fields": …}` adds more."""

import json
import logging
import re
from dataclasses import dataclass

from vigil.times import format_time
from vigil.webhooks.outbox.changes import Claim
from vigil.webhooks.subscriptions.webhook import Webhook
from vigil.webhooks.transport.attempt import Attempt

log = logging.getLogger("vigil.webhooks")

_BARE = re.compile(r"[\w./:@+-]+", re.ASCII)
_QUIET_SECONDS = 60


class _Logfmt(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": format_time(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "msg": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return " ".join(f"{name}={_quoted(str(value))}" for name, value in fields.items())


def _quoted(text: str) -> str:
    return text if _BARE.fullmatch(text) else json.dumps(text)


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Logfmt())
    logging.basicConfig(level=logging.INFO, handlers=[handler])


@dataclass(slots=True)
class _Trouble:
    quiet_until: float = 0
    failures: int = 0  # since the last line
    dead: int = 0
    told_of_recovery: bool = False
    told_of_fault: bool = False


class AttemptLog:
    """However many attempts fail, a webhook logs one failure and one recovery a minute."""

    def __init__(self, most_failures: int) -> None:
        self._most_failures = most_failures
        self._troubles: dict[int, _Trouble] = {}
        self._warned: set[int] = set()  # the ids of webhooks

    def observe(self, webhook: Webhook, claim: Claim, attempt: Attempt) -> None:
        trouble = self._troubles.get(webhook.id)
        if attempt.error is None:
            if trouble and not trouble.told_of_recovery:
                trouble.told_of_recovery = True
                _write(logging.INFO, "webhook recovered", webhook, trouble)
            warning = webhook.format.warning(attempt.reply)
            if warning and webhook.id not in self._warned:
                self._warned.add(webhook.id)
                log.warning(
                    warning, extra={"fields": {"org": webhook.org, "webhook_id": webhook.id}}
                )
            return
        trouble = trouble or self._troubles.setdefault(webhook.id, _Trouble())
        trouble.failures += 1
        trouble.dead += claim.failures + 1 >= self._most_failures
        # A receiver's failures must not hide the traceback of VIGIL's own.
        first_fault = attempt.fault is not None and not trouble.told_of_fault
        if attempt.ended >= trouble.quiet_until or first_fault:
            trouble.told_of_fault = attempt.fault is not None
            trouble.quiet_until, trouble.told_of_recovery = attempt.ended + _QUIET_SECONDS, False
            last = {"delivery_id": claim.id, "event": claim.event.name, "error": attempt.error}
            _write(logging.WARNING, "delivery failed", webhook, trouble, attempt.fault, **last)


def _write(
    level: int,
    message: str,
    webhook: Webhook,
    trouble: _Trouble,
    fault: Exception | None = None,
    **more: str,
) -> None:
    fields = {
        "org": webhook.org,
        "webhook_id": webhook.id,
        "receiver": webhook.template.receiver,
        "failures": trouble.failures,
        "dead": trouble.dead,
        **more,
    }
    log.log(level, message, exc_info=fault, extra={"fields": fields})
    trouble.failures = trouble.dead = 0
