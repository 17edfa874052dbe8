"""The formats that a webhook can have. This package may import `vigil.events`, and no storage.

To add one, subclass `Format` in a new module and list it below. The API, the CLI, the console and
OpenAPI all read this table.
"""

from typing import TYPE_CHECKING, Literal

from vigil.webhooks.formats import base, datadog, pagerduty, slack, splunk

FORMATS = {
    "json": base.Format(),
    "splunk_hec": splunk.SplunkHec(),
    "datadog": datadog.Datadog(),
    "slack": slack.Slack(),
    "pagerduty": pagerduty.PagerDuty(),
}

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]
