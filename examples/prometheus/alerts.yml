# Every node reports the same gauges, hence `max by`. The scrape job is assumed to be "vigil".
groups:
  - name: vigil
    rules:
      - alert: VigilDown
        expr: up{job="vigil"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} or its database is down; tool calls there are refused"

      - alert: VigilDiskNearlyFull
        expr: max by (instance) (vigil_disk_nearly_full) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses tool calls and events until it has more space"

      - alert: VigilKeyThrottled
        expr: sum by (org, key_id) (rate(vigil_throttled_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Key {{ $labels.key_id }} in {{ $labels.org }} keeps going past its share"

      - alert: VigilWebhookFailing
        expr: max by (org, webhook_id) (vigil_webhook_failing_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "Only failures; see `vigil deliveries list {{ $labels.webhook_id }}`"

      - alert: VigilDeliveriesLate
        expr: max by (org, webhook_id) (vigil_oldest_pending_delivery_age_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "Webhook {{ $labels.webhook_id }} is over 15 minutes behind"

      - alert: VigilDeliveriesDied
        expr: max by (org, webhook_id) (delta(vigil_deliveries_dead[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Fix the receiver, then `vigil webhooks replay {{ $labels.webhook_id }}`"

      - alert: VigilHoldsUnreviewed
        expr: max by (org) (vigil_open_holds) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Holds in {{ $labels.org }} pile up; undecided ones are rejected"

      - alert: VigilDecisionsSlow
        expr: >-
          histogram_quantile(0.99,
            sum by (org, le) (rate(vigil_decision_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Agents in {{ $labels.org }} wait on the gate; check the disk and the policy"
