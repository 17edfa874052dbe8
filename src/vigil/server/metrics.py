"""What Prometheus is shown. This node counts what it does; the database knows what waits."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from vigil.db.tx import Tx
from vigil.webhooks.diagnosis import cause_of
from vigil.webhooks.endpoint import Endpoint
from vigil.webhooks.names import EVENT_NAMES
from vigil.webhooks.queue import Claim
from vigil.webhooks.results import Attempt

CONTENT_TYPE = "text/plain; version=0.0.4"

_ATTEMPT_BOUNDS = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0)
_DECISION_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
# The index is ordered within each event name.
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
    """A histogram. Only the event loop adds to it, so it needs none of the client's locks."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect_left(self._bounds, seconds)] += 1
        self._sum += seconds

    def show(self, family: HistogramMetricFamily, labels: list[str]) -> None:
        edges = [*map(str, self._bounds), "+Inf"]
        buckets = list(zip(edges, accumulate(self._counts), strict=True))
        family.add_metric(labels, buckets, self._sum)


class _Attempts:
    def __init__(self) -> None:
        self.durations = Durations(_ATTEMPT_BOUNDS)
        self.results = Counter({"delivered": 0})


class Meters:
    def __init__(self) -> None:
        self.attempts: defaultdict[int, _Attempts] = defaultdict(_Attempts)  # by webhook
        self.decisions: defaultdict[int, Durations] = defaultdict(
            lambda: Durations(_DECISION_BOUNDS)
        )  # by org

    def observe(self, endpoint: Endpoint, _claim: Claim, attempt: Attempt) -> None:
        meter = self.attempts[endpoint.id]
        meter.durations.add(attempt.ended - attempt.started)
        meter.results["delivered" if attempt.error is None else cause_of(attempt.error)] += 1


@dataclass
class _Scrape:
    families: list[Metric]

    def collect(self) -> Iterator[Metric]:
        yield from ProcessCollector(registry=None).collect()
        yield from self.families


def exposition(tx: Tx, meters: Meters, org_id: int, org: str) -> str:
    """Runs off the event loop, so it only reads the meters."""
    families = [
        *_org_families(tx, meters, org_id, org),
        *_webhook_families(tx, meters, org_id, org),
    ]
    return generate_latest(_Scrape(families)).decode()


def _org_families(tx: Tx, meters: Meters, org_id: int, org: str) -> list[Metric]:
    events = CounterMetricFamily("vigil_events", "Events recorded, by all nodes.", labels=["org"])
    first, last = (
        tx.value(f"SELECT {end}(id) FROM events WHERE org_id = ?", org_id) for end in ("min", "max")
    )
    events.add_metric([org], last - first + 1 if first else 0)
    holds = GaugeMetricFamily("vigil_open_holds", "Holds that wait for a verdict.", labels=["org"])
    count = "SELECT count(*) FROM holds WHERE review IN ('pending', 'escalated') AND org_id = ?"
    holds.add_metric([org], tx.value(count, org_id))
    decisions = HistogramMetricFamily(
        "vigil_decision_duration_seconds",
        "From a tool call to its committed decision on this node, without any wait for a reviewer.",
        labels=["org"],
    )
    (meters.decisions.get(org_id) or Durations(_DECISION_BOUNDS)).show(decisions, [org])
    return [events, holds, decisions]


def _webhook_families(tx: Tx, meters: Meters, org_id: int, org: str) -> list[Metric]:
    names = ["org", "webhook_id"]
    gauges = [GaugeMetricFamily(name, text, labels=names) for name, text in _GAUGES.items()]
    attempts = CounterMetricFamily(
        "vigil_delivery_attempts", "Attempts made by this node.", labels=[*names, "result"]
    )
    durations = HistogramMetricFamily(
        "vigil_delivery_duration_seconds", "How long this node's attempts took.", labels=names
    )
    for webhook_id, pending, dead, *instants in tx.all(_WEBHOOKS, org_id):
        labels = [org, str(webhook_id)]
        ages = [max(0, tx.now - (instant or tx.now)) / 1000 for instant in instants]
        for gauge, value in zip(gauges, [pending, dead, *ages], strict=True):
            gauge.add_metric(labels, value)
        meter = meters.attempts.get(webhook_id) or _Attempts()
        meter.durations.show(durations, labels)
        for result, count in dict(meter.results).items():
            attempts.add_metric([*labels, result], count)
    return [*gauges, attempts, durations]
