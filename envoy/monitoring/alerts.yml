# Envoy admits a request when the limiter is down, late or has no rule for it,
# so most faults cause no errors. These alerts are how you hear of them.
groups:
  - name: ext-limiter
    rules:
      # A replica that does not answer; else an installation whose pods have gone; else no replica at all.
      # Scraping by annotation puts all pods in one job, so the job's name is not enough.
      - alert: ExtLimiterDown
        expr: |
          (up == 0 and on (job, instance) (up{job="ext-limiter"} or up{app="ext-limiter"} or last_over_time(ext_limiter_rules[1h])))
            or on ()
          (count by (job, namespace) (last_over_time(ext_limiter_rules[1h])) unless count by (job, namespace) (ext_limiter_rules))
            or on ()
          absent(ext_limiter_rules)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.instance "ext-limiter" }} does not answer. Envoy admits every request that it cannot ask about.'

      - alert: ExtLimiterNoCalls
        expr: sum by (job, namespace) (ext_limiter_rules) > 0 unless sum by (job, namespace) (rate(ext_limiter_calls_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "ext-limiter has rules but gets no calls. If there is traffic, nothing limits it. Check the NetworkPolicy and Envoy's config."

      - alert: ExtLimiterSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(ext_limiter_call_duration_seconds_bucket[5m]))) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 10 ms for 1% of calls. By default Envoy gives up at 20 ms and admits."

      # Quota requests are left out: Envoy decides them itself, so their number would hide late calls.
      - alert: ExtLimiterLateCalls
        expr: >-
          sum by (instance) (rate(ext_limiter_calls_total{verdict=~"late|abandoned"}[5m]))
          / sum by (instance) (rate(ext_limiter_calls_total{door!="quota"}[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer over 1% of calls in time, and Envoy admits those that time out. Add CPU or replicas."

      - alert: ExtLimiterReloadFailed
        expr: ext_limiter_last_reload_ok == 0 unless ext_limiter_xds_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected new rules, from a file or over xDS, and kept the old ones. Its status page names the fault."

      - alert: ExtLimiterXDSDown
        expr: ext_limiter_xds_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets no rules from its xDS server. It keeps those that it has, but a new replica would have none."

      - alert: ExtLimiterRedisDown
        expr: ext_limiter_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis and enforces its own share of each limit."

      - alert: ExtLimiterOverridesOutOfSync
        expr: ext_limiter_overrides_in_sync == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot share overrides and resets through Redis, so a blocked caller may pass there."

      - alert: ExtLimiterRedisLostData
        expr: increase(ext_limiter_redis_data_losses_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} saw Redis come back without its data. Counts that no replica knew began again. Turn on persistence."

      - alert: ExtLimiterDroppedReports
        expr: increase(ext_limiter_redis_dropped_reports_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not report some spending to Redis, so those keys may get more than their limit. Its log has the cause."

      - alert: ExtLimiterUnknownDomain
        expr: rate(ext_limiter_unknown_domain_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} admits calls for a domain that has no rules. Its status page names the domain."

      - alert: ExtLimiterBadRequests
        expr: sum by (door, cause) (rate(ext_limiter_bad_requests_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests over {{ $labels.door }} keep being malformed or past a limit: {{ $labels.cause }}."

      - alert: ExtLimiterWiringFault
        expr: sum by (fault) (increase(ext_limiter_wiring_faults_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Envoy's config does not fit the rules: {{ $labels.fault }}. The limiter's log says what to change."

      - alert: ExtLimiterEvictingKeys
        expr: increase(ext_limiter_evictions_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} forgets live counts to make room. Raise --max-keys, or look for a flood of new keys."

      - alert: ExtLimiterStateNotSaved
        expr: ext_limiter_state_ok == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save its state file, so a restart would lose counts. Its status page gives the cause."

      - alert: ExtLimiterBreakerOpen
        expr: max by (domain, rule) (sum without (state) (ext_limiter_breakers{state!="closed"})) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The breaker {{ $labels.rule }} of {{ $labels.domain }} does not close: its upstream is still failing."

      - alert: ExtLimiterRuleRefusesMost
        expr: |
          sum by (domain, rule) (rate(ext_limiter_decisions_total{verdict="flow"}[5m])) > 1
            and
          sum by (domain, rule) (rate(ext_limiter_decisions_total{verdict="flow"}[5m]))
            > sum by (domain, rule) (rate(ext_limiter_decisions_total{verdict="pass"}[5m]))
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.rule }} of {{ $labels.domain }} refuses more than it admits. The status page shows who."
