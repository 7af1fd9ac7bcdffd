# Prometheus alert rules for toolgw. They assume a scrape job named toolgw.
# Try a change with: promtool test rules alerts_test.yaml
groups:
  - name: toolgw
    rules:
      - alert: ToolgwDown
        expr: up{job="toolgw"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: ToolgwStoreDown
        expr: toolgw_store_up == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store, so calls get 503."

      - alert: ToolgwStoreLost
        expr: max by (job) (toolgw_store_lost) == 1
        labels: {severity: page}
        annotations:
          summary: "The store has lost data. Deal with the runs that were under way, then run toolgw store accept."

      - alert: ToolgwStoreFilling
        expr: min by (job) (toolgw_store_full_in_seconds) < 1000000000     # it is +Inf while retention frees the store in time
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "At the present rate the store will be full in {{ $value | humanizeDuration }}, before retention frees it."

      - alert: ToolgwHistoryDown
        expr: toolgw_history_up == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot use PostgreSQL, so history piles up in Redis. Its log says why."

      - alert: ToolgwHistoryBehind
        expr: max by (job) (toolgw_history_backlog_age_seconds) > 300
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Audit records wait for over 5 minutes to move to PostgreSQL."

      # Replicas that share a store report the same count, hence max.
      - alert: ToolgwUnknownOutcomes
        expr: max by (job) (toolgw_unknown_actions) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Writes that may or may not have happened: {{ $value }}. Run toolgw calls list --outcome unknown."

      - alert: ToolgwApprovalsWaiting
        expr: max by (job) (toolgw_pending_approvals) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "Approvals have been waiting for 30 minutes. Run toolgw approvals list."

      # A breaker lets a probe through after each cooldown, so it is not open at every scrape.
      - alert: ToolgwBreakerOpen
        expr: max by (job, breaker) (max_over_time(toolgw_breaker_state{state="open"}[2m])) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The breaker {{ $labels.breaker }} keeps opening."

      - alert: ToolgwCallsFailing
        expr: |
          sum by (job, upstream) (rate(toolgw_calls_total{
            decision=~"unavailable|circuit_open|upstream_unreachable|upstream_timeout|credential_refused|bad_result|fallback"}[5m]))
          / sum by (job, upstream) (rate(toolgw_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Over 5% of the calls to {{ $labels.upstream }} get no usable answer from it."

      - alert: ToolgwRetryStorm
        expr: sum by (job, upstream, tool) (rate(toolgw_duplicates_stopped_total[5m])) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Agents repeat {{ $labels.upstream }} {{ $labels.tool }} more than once a second."

      - alert: ToolgwReloadRefused
        expr: toolgw_config_last_reload_successful == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} refused its new config and runs on the old one. Its log says why."
