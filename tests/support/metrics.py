"""Reads `/metrics` as Prometheus would."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(api):
    """Returns a function that sums the samples with a name and some labels."""
    reply = api.request("GET", "/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    families = text_string_to_metric_families(reply.body.decode())
    samples = [sample for family in families for sample in family.samples]

    def total(name, **labels):
        found = [s.value for s in samples if s.name == name and s.labels.items() >= labels.items()]
        return sum(found) if found else None

    return total
