# Run with: promtool test rules alerts_test.yml
# Each test has series that must fire the alert, and others that must not.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ext-limiter", instance="a"}', values: 0x30}
      - {series: 'up{job="ext-limiter", instance="b"}', values: 1x30}
      - {series: 'up{job="envoy", instance="c"}', values: 0x30}
    alert_rule_test:
      - alertname: ExtLimiterDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: ext-limiter, instance: a}
            exp_annotations: {summary: "a does not answer. Envoy admits every request that it cannot ask about."}

  # Pods that are scraped by annotation.
  - interval: 1m
    input_series:
      - {series: 'up{job="pods", app="ext-limiter", instance="a"}', values: 0x30}
      - {series: 'up{job="pods", app="limits", instance="b"}', values: 1x9 0x20}
      - {series: 'ext_limiter_rules{job="pods", instance="b"}', values: 3x9 stale}
      - {series: 'up{job="pods", app="shop", instance="c"}', values: 0x30}
    alert_rule_test:
      - alertname: ExtLimiterDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: pods, app: ext-limiter, instance: a}
            exp_annotations: {summary: "a does not answer. Envoy admits every request that it cannot ask about."}
          - exp_labels: {severity: critical, job: pods, app: limits, instance: b}
            exp_annotations: {summary: "b does not answer. Envoy admits every request that it cannot ask about."}

  # A pod that has gone has no `up`.
  - interval: 1m
    input_series:
      - {series: 'ext_limiter_rules{job="gone", instance="a"}', values: 3x9 stale}
      - {series: 'ext_limiter_rules{job="replaced", instance="b"}', values: 3x9 stale}
      - {series: 'ext_limiter_rules{job="replaced", instance="c"}', values: _x9 3x20}
    alert_rule_test:
      - alertname: ExtLimiterDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: gone}
            exp_annotations: {summary: "ext-limiter does not answer. Envoy admits every request that it cannot ask about."}

  # No pod has ever started.
  - interval: 1m
    input_series:
      - {series: 'up{job="envoy", instance="a"}', values: 1x30}
    alert_rule_test:
      - alertname: ExtLimiterDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "ext-limiter does not answer. Envoy admits every request that it cannot ask about."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_rules{job="cut-off", instance="a"}', values: 3x30}
      - {series: 'ext_limiter_calls_total{job="cut-off", instance="a", door="ratelimit", verdict="pass"}', values: 50x30}
      - {series: 'ext_limiter_rules{job="busy", instance="b"}', values: 3x30}
      - {series: 'ext_limiter_rules{job="busy", instance="c"}', values: 3x30}
      - {series: 'ext_limiter_calls_total{job="busy", instance="b", door="ratelimit", verdict="pass"}', values: 0+1x30}
      - {series: 'ext_limiter_rules{job="unused", instance="d"}', values: 0x30}
    alert_rule_test:
      - alertname: ExtLimiterNoCalls
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: cut-off}
            exp_annotations: {summary: "ext-limiter has rules but gets no calls. If there is traffic, nothing limits it. Check the NetworkPolicy and Envoy's config."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_call_duration_seconds_bucket{instance="a", door="ratelimit", le="0.01"}', values: 0+95x30}
      - {series: 'ext_limiter_call_duration_seconds_bucket{instance="a", door="ratelimit", le="0.02"}', values: 0+100x30}
      - {series: 'ext_limiter_call_duration_seconds_bucket{instance="a", door="ratelimit", le="+Inf"}', values: 0+100x30}
      - {series: 'ext_limiter_call_duration_seconds_bucket{instance="b", door="ratelimit", le="0.01"}', values: 0+100x30}
      - {series: 'ext_limiter_call_duration_seconds_bucket{instance="b", door="ratelimit", le="0.02"}', values: 0+100x30}
      - {series: 'ext_limiter_call_duration_seconds_bucket{instance="b", door="ratelimit", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - alertname: ExtLimiterSlow
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a takes over 10 ms for 1% of calls. By default Envoy gives up at 20 ms and admits."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_calls_total{instance="a", door="ratelimit", verdict="pass"}', values: 0+980x30}
      - {series: 'ext_limiter_calls_total{instance="a", door="ratelimit", verdict="late"}', values: 0+20x30}
      - {series: 'ext_limiter_calls_total{instance="a", door="quota", verdict="pass"}', values: 0+100000x30}
      - {series: 'ext_limiter_calls_total{instance="b", door="ext_proc", verdict="pass"}', values: 0+980x30}
      - {series: 'ext_limiter_calls_total{instance="b", door="ext_proc", verdict="abandoned"}', values: 0+20x30}
      - {series: 'ext_limiter_calls_total{instance="c", door="ratelimit", verdict="flow"}', values: 0+995x30}
      - {series: 'ext_limiter_calls_total{instance="c", door="ratelimit", verdict="late"}', values: 0+5x30}
    alert_rule_test:
      - alertname: ExtLimiterLateCalls
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a does not answer over 1% of calls in time, and Envoy admits those that time out. Add CPU or replicas."}
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "b does not answer over 1% of calls in time, and Envoy admits those that time out. Add CPU or replicas."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_last_reload_ok{instance="a"}', values: 0x30}
      - {series: 'ext_limiter_last_reload_ok{instance="b"}', values: 1x30}
      - {series: 'ext_limiter_last_reload_ok{instance="rejects"}', values: 0x30}
      - {series: 'ext_limiter_xds_connected{instance="rejects"}', values: 1x30}
      - {series: 'ext_limiter_last_reload_ok{instance="away"}', values: 0x30}
      - {series: 'ext_limiter_xds_connected{instance="away"}', values: 0x30}
    alert_rule_test:
      - alertname: ExtLimiterReloadFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a rejected new rules, from a file or over xDS, and kept the old ones. Its status page names the fault."}
          - exp_labels: {severity: warning, instance: rejects}
            exp_annotations: {summary: "rejects rejected new rules, from a file or over xDS, and kept the old ones. Its status page names the fault."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_xds_connected{instance="a"}', values: 0x30}
      - {series: 'ext_limiter_xds_connected{instance="b"}', values: 1x24 0}
    alert_rule_test:
      - alertname: ExtLimiterXDSDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a gets no rules from its xDS server. It keeps those that it has, but a new replica would have none."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_overrides_in_sync{instance="a"}', values: 0x30}
      - {series: 'ext_limiter_overrides_in_sync{instance="b"}', values: 1x24 0}
    alert_rule_test:
      - alertname: ExtLimiterOverridesOutOfSync
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot share overrides and resets through Redis, so a blocked caller may pass there."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_redis_up{instance="a"}', values: 0x30}
      - {series: 'ext_limiter_redis_up{instance="b"}', values: 1x24 0}
    alert_rule_test:
      - alertname: ExtLimiterRedisDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a cannot use Redis and enforces its own share of each limit."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_redis_data_losses_total{instance="a"}', values: 0x20 1x9}
      - {series: 'ext_limiter_redis_data_losses_total{instance="b"}', values: 0 1x29}
    alert_rule_test:
      - alertname: ExtLimiterRedisLostData
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a saw Redis come back without its data. Counts that no replica knew began again. Turn on persistence."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_redis_dropped_reports_total{instance="a"}', values: 0x20 1x9}
      - {series: 'ext_limiter_redis_dropped_reports_total{instance="b"}', values: 0 1x29}
    alert_rule_test:
      - alertname: ExtLimiterDroppedReports
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a could not report some spending to Redis, so those keys may get more than their limit. Its log has the cause."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_unknown_domain_total{instance="a"}', values: 0+1x30}
      - {series: 'ext_limiter_unknown_domain_total{instance="b"}', values: 0x20 1x9}
    alert_rule_test:
      - alertname: ExtLimiterUnknownDomain
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a admits calls for a domain that has no rules. Its status page names the domain."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_bad_requests_total{door="ratelimit", cause="no_domain"}', values: 0+1x30}
      - {series: 'ext_limiter_bad_requests_total{door="json", cause="garbled"}', values: 3x30}
    alert_rule_test:
      - alertname: ExtLimiterBadRequests
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, door: ratelimit, cause: no_domain}
            exp_annotations: {summary: "Requests over ratelimit keep being malformed or past a limit: no_domain."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_wiring_faults_total{fault="outcomes_missing"}', values: 0x20 1x9}
      - {series: 'ext_limiter_wiring_faults_total{fault="outcomes_late"}', values: 0 1x29}
    alert_rule_test:
      - alertname: ExtLimiterWiringFault
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, fault: outcomes_missing}
            exp_annotations: {summary: "Envoy's config does not fit the rules: outcomes_missing. The limiter's log says what to change."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_evictions_total{instance="a"}', values: 0x20 50x9}
      - {series: 'ext_limiter_evictions_total{instance="b"}', values: 50x30}
    alert_rule_test:
      - alertname: ExtLimiterEvictingKeys
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a forgets live counts to make room. Raise --max-keys, or look for a flood of new keys."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_state_ok{instance="a"}', values: 1 0x9}
      - {series: 'ext_limiter_state_ok{instance="b"}', values: 1x4 0 1x4}
    alert_rule_test:
      - alertname: ExtLimiterStateNotSaved
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot save its state file, so a restart would lose counts. Its status page gives the cause."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_breakers{domain="shop", rule="bank", state="open"}', values: 1x22 0 1x6}
      - {series: 'ext_limiter_breakers{domain="shop", rule="bank", state="half_open"}', values: 0x22 1 0x6}
      - {series: 'ext_limiter_breakers{domain="shop", rule="mail", state="open"}', values: 0x23 1x6}
      - {series: 'ext_limiter_breakers{domain="shop", rule="sms", state="closed"}', values: 1x30}
    alert_rule_test:
      - alertname: ExtLimiterBreakerOpen
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, domain: shop, rule: bank}
            exp_annotations: {summary: "The breaker bank of shop does not close: its upstream is still failing."}

  - interval: 1m
    input_series:
      - {series: 'ext_limiter_decisions_total{domain="shop", rule="tight", verdict="pass"}', values: 0+100x30}
      - {series: 'ext_limiter_decisions_total{domain="shop", rule="tight", verdict="flow"}', values: 0+200x30}
      - {series: 'ext_limiter_decisions_total{domain="shop", rule="loose", verdict="pass"}', values: 0+900x30}
      - {series: 'ext_limiter_decisions_total{domain="shop", rule="loose", verdict="flow"}', values: 0+200x30}
      - {series: 'ext_limiter_decisions_total{domain="shop", rule="quiet", verdict="pass"}', values: 0+1x30}
      - {series: 'ext_limiter_decisions_total{domain="shop", rule="quiet", verdict="flow"}', values: 0+2x30}
    alert_rule_test:
      - alertname: ExtLimiterRuleRefusesMost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: info, domain: shop, rule: tight}
            exp_annotations: {summary: "tight of shop refuses more than it admits. The status page shows who."}
