"""What Prometheus is shown. This node counts what it does; the database knows what waits."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from vigil.db.tx import Tx
from vigil.events.names import EVENT_NAMES
from vigil.gate.records.unit_of_work import Decided
from vigil.server.rule_counts import RuleCounts
from vigil.times import Clock
from vigil.webhooks.outbox.changes import Claim
from vigil.webhooks.outbox.event_log import count_events
from vigil.webhooks.subscriptions.webhook import Webhook
from vigil.webhooks.transport.attempt import Attempt
from vigil.webhooks.transport.diagnosis import cause_of

CONTENT_TYPE = "text/plain; version=0.0.4"

_ATTEMPT_BOUNDS = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0)
_DECISION_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
# The index is ordered only within one event name, so each name needs a lookup of its own.
_OLDEST = " UNION ALL ".join(
    "SELECT (SELECT created_at FROM deliveries d WHERE d.webhook_id = webhooks.id "
    f"AND status = 'pending' AND event = '{name}' ORDER BY event_id LIMIT 1) AS at"
    for name in EVENT_NAMES
)
_WEBHOOKS = f"""
SELECT id, pending, dead, failing_since,
    CASE WHEN pending > 0 THEN (SELECT min(at) FROM ({_OLDEST}) oldest) END
FROM webhooks JOIN webhook_health ON webhook_id = id WHERE org_id = ? AND active
"""
_GAUGES = {
    "vigil_deliveries_pending": "Deliveries that wait to be sent.",
    "vigil_deliveries_dead": "Deliveries whose every attempt has failed.",
    "vigil_webhook_failing_seconds": "For how long the webhook has had only failures.",
    "vigil_oldest_pending_delivery_age_seconds": "The age of the oldest waiting delivery.",
}


class Durations:
    """A histogram. Only the event loop adds to it, so it needs no lock."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect_left(self._bounds, seconds)] += 1
        self._sum += seconds

    def lines(self, name: str, labels: str) -> str:
        counts = list(accumulate(self._counts))
        buckets = [
            f'{name}_bucket{{{labels},le="{edge}"}} {count}\n'
            for edge, count in zip([*self._bounds, "+Inf"], counts, strict=True)
        ]
        totals = f"{name}_count{{{labels}}} {counts[-1]}\n{name}_sum{{{labels}}} {self._sum}\n"
        return "".join(buckets) + totals


class _Attempts:
    def __init__(self) -> None:
        self.durations = Durations(_ATTEMPT_BOUNDS)
        self.results = Counter({"delivered": 0})


class Meters:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.verdicts: defaultdict[int, RuleCounts] = defaultdict(RuleCounts)  # by org
        self.attempts: defaultdict[int, _Attempts] = defaultdict(_Attempts)  # by webhook
        self.decisions: defaultdict[int, Durations] = defaultdict(
            lambda: Durations(_DECISION_BOUNDS)
        )  # by org

    def count(self, decided: Decided) -> None:
        counts, now = self.verdicts[decided.org_id], self._clock.now()
        for status, rule in decided.actions:
            counts.add(status, rule, now)

    def observe(self, webhook: Webhook, _claim: Claim, attempt: Attempt) -> None:
        meter = self.attempts[webhook.id]
        meter.durations.add(attempt.ended - attempt.started)
        meter.results["delivered" if attempt.error is None else cause_of(attempt.error)] += 1


def exposition(tx: Tx, meters: Meters, org_id: int, org: str) -> str:
    """Runs off the event loop, so it only reads the meters.

    VIGIL's own lines are written here, since the client library takes 100 ms over those of 1,000
    webhooks. No label needs escaping: each is an org's slug, a rule's id, a number or a fixed word.
    """
    # Loaded by the first scrape, so that a server which nobody scrapes saves the memory.
    from prometheus_client import ProcessCollector, generate_latest

    own = f'org="{org}"'
    families = [
        *_org_families(tx, meters, org_id, own),
        *_webhook_families(tx, meters, org_id, own),
    ]
    return generate_latest(ProcessCollector(registry=None)).decode() + "".join(families)


def overload_exposition(
    throttled: Counter[tuple[int, int, str]], nearly_full: bool, org_id: int, org: str
) -> str:
    """`throttled` counts by org, key and limit."""
    own = f'org="{org}"'
    counts = [
        (f'{own},key_id="{key_id}",limit="{limit}"', count)
        for (its_org, key_id, limit), count in throttled.items()
        if its_org == org_id
    ]
    refused = "Requests that this node turned back because their key was past its share."
    full = "1 while this node refuses writes because its disk is nearly full."
    return _family("vigil_throttled_total", "counter", refused, counts) + _family(
        "vigil_disk_nearly_full", "gauge", full, [(own, int(nearly_full))]
    )


def shadow_exposition(calls: Counter[tuple[int, str]], org_id: int, org: str) -> str:
    text = "Calls that this node judged or skipped for a shadow policy."
    samples = [(f'org="{org}",result="{one}"', calls[org_id, one]) for one in ("judged", "skipped")]
    return _family("vigil_shadow_calls_total", "counter", text, samples)


def _family(name: str, kind: str, text: str, samples: Iterable[tuple[str, Any]]) -> str:
    """A sample is its labels and its value, which for a histogram is `Durations`."""
    if kind == "histogram":
        lines = [durations.lines(name, labels) for labels, durations in samples]
    else:
        lines = [f"{name}{{{labels}}} {value}\n" for labels, value in samples]
    return f"# HELP {name} {text}\n# TYPE {name} {kind}\n" + "".join(lines)


def _org_families(tx: Tx, meters: Meters, org_id: int, own: str) -> Iterator[str]:
    events = count_events(tx, org_id)
    yield _family(
        "vigil_events_total", "counter", "Events recorded, by all nodes.", [(own, events)]
    )
    count = "SELECT count(*) FROM holds WHERE review IN ('pending', 'escalated') AND org_id = ?"
    holds = tx.value(count, org_id)
    yield _family("vigil_open_holds", "gauge", "Holds that wait for a review.", [(own, holds)])
    verdicts = dict((meters.verdicts.get(org_id) or RuleCounts()).counts)
    yield _family(
        "vigil_decisions_total",
        "counter",
        "Actions that this node recorded, by verdict and by the rule that decided.",
        (
            (f'{own},gate_status="{status}",rule="{rule}"', count)
            for (status, rule), count in verdicts.items()
        ),
    )
    yield _family(
        "vigil_decision_duration_seconds",
        "histogram",
        "From a tool call to its committed decision on this node, without any wait for a reviewer.",
        [(own, meters.decisions.get(org_id) or Durations(_DECISION_BOUNDS))],
    )


def _webhook_families(tx: Tx, meters: Meters, org_id: int, own: str) -> Iterator[str]:
    readings, attempts, untried = {}, {}, _Attempts()
    for webhook_id, pending, dead, *instants in tx.all(_WEBHOOKS, org_id):
        labels = f'{own},webhook_id="{webhook_id}"'
        ages = [max(0, tx.now - instant) / 1000 if instant else 0 for instant in instants]
        readings[labels] = (pending, dead, *ages)
        attempts[labels] = meters.attempts.get(webhook_id, untried)
    for column, (name, text) in enumerate(_GAUGES.items()):
        yield _family(name, "gauge", text, ((key, row[column]) for key, row in readings.items()))
    yield _family(
        "vigil_delivery_attempts_total",
        "counter",
        "Attempts made by this node.",
        (
            (f'{labels},result="{result}"', count)
            for labels, meter in attempts.items()
            for result, count in dict(meter.results).items()
        ),
    )
    yield _family(
        "vigil_delivery_duration_seconds",
        "histogram",
        "How long this node's attempts took.",
        ((labels, meter.durations) for labels, meter in attempts.items()),
    )
