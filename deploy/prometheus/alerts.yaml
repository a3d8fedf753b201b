# Alerts for Tidegate. List this file under rule_files in prometheus.yml. TidegateDown expects the
# scrape job to be named tidegate; the others work under any name.
groups:
  - name: tidegate
    rules:
      - alert: TidegateDown
        expr: up{job="tidegate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: TidegateStoreDegraded
        expr: tidegate_store_degraded == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis, so each rule follows its on_store_error"

      # Catches a store that fails too briefly each time for the alert above.
      - alert: TidegateDecisionsDegraded
        expr: |
          sum by (job, rule) (rate(tidegate_degraded_decisions_total[5m]))
            / sum by (job, rule) (rate(tidegate_decisions_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} decides over 1% of its requests without Redis"

      - alert: TidegateStoreSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(tidegate_store_duration_seconds_bucket[5m]))) > 0.025
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the round trips from {{ $labels.instance }} to Redis take more than 25 ms"

      - alert: TidegateReloadFailing
        expr: tidegate_reload_failing == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs older rules than its files have, and may not survive a restart"

      - alert: TidegateRefusingMuch
        expr: |
          sum by (job, rule) (rate(tidegate_decisions_total{outcome=~"limited|banned"}[5m]))
            / sum by (job, rule) (rate(tidegate_decisions_total[5m])) > 0.25
          and sum by (job, rule) (rate(tidegate_decisions_total[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} refuses over a quarter of its requests; tidegate admin top tells whose"

      - alert: TidegateShedding
        expr: |
          sum by (job, rule) (rate(tidegate_decisions_total{outcome="overloaded"}[5m]))
            / sum by (job, rule) (rate(tidegate_decisions_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} has no slot for over 5% of its requests"

      # Not "open": a breaker that keeps failing its probes is half-open at some scrapes.
      - alert: TidegateBreakerOpen
        expr: |
          tidegate_breaker_state{state="closed"} == 0
          and ignoring (state, outcome) rate(tidegate_decisions_total{outcome="breaker_open"}[5m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The breaker of rule {{ $labels.rule }} on {{ $labels.instance }} is refusing requests"

      - alert: TidegateEvictingKeys
        expr: rate(tidegate_evictions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} on {{ $labels.instance }} forgets keys that are in use; raise --max-keys"
