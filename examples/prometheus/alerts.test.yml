# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: each rule fires in its own trouble, and none before
    interval: 1m
    input_series:
      - {series: 'up{job="vigil"}', values: 1x10 0x30}
      - {series: 'vigil_webhook_failing_seconds{webhook_id="2"}', values: 0x10 0+60x30}
      - {series: 'vigil_oldest_pending_delivery_age_seconds{webhook_id="2"}', values: 0x10 0+60x30}
      - {series: 'vigil_deliveries_dead{webhook_id="2"}', values: 5x10 6x30}
      - {series: vigil_disk_nearly_full, values: 0x10 1x30}
      - {series: 'vigil_throttled_total{key_id="3"}', values: 0x10 0+60x30}
      - {series: vigil_open_holds, values: 1x10 11x30}
      - {series: 'vigil_decision_duration_seconds_bucket{le="0.25"}', values: 0+9x10 90x30}
      - {series: 'vigil_decision_duration_seconds_bucket{le="1.0"}', values: 0+9x41}
      - {series: 'vigil_decision_duration_seconds_bucket{le="+Inf"}', values: 0+9x41}
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 10m
        exp_samples: []
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 8}]
