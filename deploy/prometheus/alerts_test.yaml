# promtool test rules deploy/prometheus/alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a node stays down
    interval: 1m
    input_series:
      - {series: 'up{job="tidegate",instance="a"}', values: '1 0x9'}
      - {series: 'up{job="other",instance="b"}', values: '0x10'}
    alert_rule_test:
      - {eval_time: 2m, alertname: TidegateDown, exp_alerts: []}
      - eval_time: 4m
        alertname: TidegateDown
        exp_alerts:
          - exp_labels: {severity: critical, job: tidegate, instance: a}
            exp_annotations: {summary: "a does not answer scrapes"}

  - name: Redis fails for one node, and blinks for another
    interval: 1m
    input_series:
      - {series: 'tidegate_store_degraded{instance="a"}', values: '0 1 1 1 0'}
      - {series: 'tidegate_store_degraded{instance="b"}', values: '0 1 0 1 0'}
    alert_rule_test:
      - eval_time: 3m
        alertname: TidegateStoreDegraded
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a cannot use Redis, so each rule follows its on_store_error"}
      - {eval_time: 4m, alertname: TidegateStoreDegraded, exp_alerts: []}

  - name: 2% of one rule's decisions are degraded, and 0.5% of another's
    interval: 1m
    input_series:
      - {series: 'tidegate_decisions_total{rule="a",outcome="allowed"}', values: '0+1000x20'}
      - {series: 'tidegate_decisions_total{rule="b",outcome="allowed"}', values: '0+1000x20'}
      - {series: 'tidegate_degraded_decisions_total{rule="a"}', values: '0+20x20'}
      - {series: 'tidegate_degraded_decisions_total{rule="b"}', values: '0+5x20'}
    alert_rule_test:
      - {eval_time: 5m, alertname: TidegateDecisionsDegraded, exp_alerts: []}
      - eval_time: 15m
        alertname: TidegateDecisionsDegraded
        exp_alerts:
          - exp_labels: {severity: warning, rule: a}
            exp_annotations: {summary: "Rule a decides over 1% of its requests without Redis"}

  - name: 5% of one node's round trips are slow, and none of another's
    interval: 1m
    input_series:
      - {series: 'tidegate_store_duration_seconds_bucket{instance="a",le="0.025"}', values: '0+95x20'}
      - {series: 'tidegate_store_duration_seconds_bucket{instance="a",le="0.05"}', values: '0+100x20'}
      - {series: 'tidegate_store_duration_seconds_bucket{instance="a",le="+Inf"}', values: '0+100x20'}
      - {series: 'tidegate_store_duration_seconds_bucket{instance="b",le="0.025"}', values: '0+100x20'}
      - {series: 'tidegate_store_duration_seconds_bucket{instance="b",le="0.05"}', values: '0+100x20'}
      - {series: 'tidegate_store_duration_seconds_bucket{instance="b",le="+Inf"}', values: '0+100x20'}
    alert_rule_test:
      - eval_time: 15m
        alertname: TidegateStoreSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Over 1% of the round trips from a to Redis take more than 25 ms"}

  - name: a bad file is left in place, and then mended
    interval: 1m
    input_series:
      - {series: 'tidegate_reload_failing{instance="a"}', values: '0 1 1 1 1 0'}
    alert_rule_test:
      - eval_time: 4m
        alertname: TidegateReloadFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a runs older rules than its files have, and may not survive a restart"}
      - {eval_time: 5m, alertname: TidegateReloadFailing, exp_alerts: []}

  - name: a busy rule refuses much, unlike a quiet one and one in shadow
    interval: 1m
    input_series:
      - {series: 'tidegate_decisions_total{rule="busy",outcome="allowed"}', values: '0+600x30'}
      - {series: 'tidegate_decisions_total{rule="busy",outcome="limited"}', values: '0+150x30'}
      - {series: 'tidegate_decisions_total{rule="busy",outcome="banned"}', values: '0+150x30'}
      - {series: 'tidegate_decisions_total{rule="quiet",outcome="limited"}', values: '0+5x30'}
      - {series: 'tidegate_decisions_total{rule="trial",outcome="shadowed"}', values: '0+600x30'}
    alert_rule_test:
      - {eval_time: 10m, alertname: TidegateRefusingMuch, exp_alerts: []}
      - eval_time: 20m
        alertname: TidegateRefusingMuch
        exp_alerts:
          - exp_labels: {severity: warning, rule: busy}
            exp_annotations: {summary: "Rule busy refuses over a quarter of its requests; tidegate admin top tells whose"}

  - name: one rule sheds 10%, and another 1%
    interval: 1m
    input_series:
      - {series: 'tidegate_decisions_total{rule="a",outcome="allowed"}', values: '0+900x15'}
      - {series: 'tidegate_decisions_total{rule="a",outcome="overloaded"}', values: '0+100x15'}
      - {series: 'tidegate_decisions_total{rule="b",outcome="allowed"}', values: '0+990x15'}
      - {series: 'tidegate_decisions_total{rule="b",outcome="overloaded"}', values: '0+10x15'}
    alert_rule_test:
      - eval_time: 10m
        alertname: TidegateShedding
        exp_alerts:
          - exp_labels: {severity: warning, rule: a}
            exp_annotations: {summary: "Rule a has no slot for over 5% of its requests"}

  - name: one breaker refuses, and another only awaits a probe
    interval: 1m
    input_series:
      - {series: 'tidegate_breaker_state{instance="a",rule="api",state="closed"}', values: '1 0x9'}
      - {series: 'tidegate_decisions_total{instance="a",rule="api",outcome="breaker_open"}', values: '0+50x10'}
      - {series: 'tidegate_breaker_state{instance="a",rule="idle",state="closed"}', values: '0x10'}
      - {series: 'tidegate_decisions_total{instance="a",rule="idle",outcome="breaker_open"}', values: '7x10'}
    alert_rule_test:
      - eval_time: 5m
        alertname: TidegateBreakerOpen
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, rule: api, state: closed}
            exp_annotations: {summary: "The breaker of rule api on a is refusing requests"}

  - name: one rule keeps evicting, and another did once
    interval: 1m
    input_series:
      - {series: 'tidegate_evictions_total{instance="a",rule="ip"}', values: '0+10x20'}
      - {series: 'tidegate_evictions_total{instance="a",rule="user"}', values: '0 500x19'}
    alert_rule_test:
      - eval_time: 15m
        alertname: TidegateEvictingKeys
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, rule: ip}
            exp_annotations: {summary: "Rule ip on a forgets keys that are in use; raise --max-keys"}
