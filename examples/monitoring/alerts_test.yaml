# Each alert is quiet at one time and fires at another. Run: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="toolgw", instance="a"}'
        values: 1x9 0x30
    alert_rule_test:
      - {alertname: ToolgwDown, eval_time: 10m}
      - alertname: ToolgwDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: toolgw, instance: a, severity: page}
            exp_annotations:
              summary: "a does not answer scrapes."
  - interval: 1m
    input_series:
      - series: 'toolgw_store_up{job="toolgw", instance="a"}'
        values: 1x9 0x30
    alert_rule_test:
      - {alertname: ToolgwStoreDown, eval_time: 10m}
      - alertname: ToolgwStoreDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: toolgw, instance: a, severity: page}
            exp_annotations:
              summary: "a cannot use its store, so calls get 503."
  - interval: 1m
    input_series:
      - series: 'toolgw_store_lost{job="toolgw", instance="a"}'
        values: 0x9 1x30
    alert_rule_test:
      - {alertname: ToolgwStoreLost, eval_time: 9m}
      - alertname: ToolgwStoreLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: toolgw, severity: page}
            exp_annotations:
              summary: "The store has lost data. Deal with the runs that were under way, then run toolgw store accept."
  - interval: 1m
    input_series:
      - series: 'toolgw_store_full_in_seconds{job="toolgw", instance="a"}'
        values: '+Inf +Inf 7200x30'
    alert_rule_test:
      - {alertname: ToolgwStoreFilling, eval_time: 16m}
      - alertname: ToolgwStoreFilling
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: toolgw, severity: ticket}
            exp_annotations:
              summary: "At the present rate the store will be full in 2h 0m 0s, before retention frees it."
  - interval: 1m
    input_series:
      - series: 'toolgw_unknown_actions{job="toolgw", instance="a"}'
        values: 0x9 2x30
      - series: 'toolgw_unknown_actions{job="toolgw", instance="b"}'
        values: 0x9 2x30
    alert_rule_test:
      - {alertname: ToolgwUnknownOutcomes, eval_time: 14m}
      - alertname: ToolgwUnknownOutcomes
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: toolgw, severity: page}
            exp_annotations:
              summary: "Writes that may or may not have happened: 2. Run toolgw calls list --outcome unknown."
  - interval: 1m
    input_series:
      - series: 'toolgw_pending_approvals{job="toolgw", instance="a"}'
        values: 0x9 1x40
    alert_rule_test:
      - {alertname: ToolgwApprovalsWaiting, eval_time: 39m}
      - alertname: ToolgwApprovalsWaiting
        eval_time: 41m
        exp_alerts:
          - exp_labels: {job: toolgw, severity: ticket}
            exp_annotations:
              summary: "Approvals have been waiting for 30 minutes. Run toolgw approvals list."
  - interval: 1m
    input_series:
      - series: 'toolgw_breaker_state{job="toolgw", breaker="billing", state="open"}'
        values: 0 1 0x7 1 0 1 0 1 0 1 0 1
    alert_rule_test:
      - {alertname: ToolgwBreakerOpen, eval_time: 7m}
      - alertname: ToolgwBreakerOpen
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: toolgw, breaker: billing, severity: page}
            exp_annotations:
              summary: "The breaker billing keeps opening."
  - interval: 1m
    input_series:
      - series: 'toolgw_calls_total{job="toolgw", upstream="billing", decision="sent"}'
        values: 0+100x40
      - series: 'toolgw_calls_total{job="toolgw", upstream="billing", decision="circuit_open"}'
        values: 0+1x19 20+20x20
    alert_rule_test:
      - {alertname: ToolgwCallsFailing, eval_time: 19m}
      - alertname: ToolgwCallsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: toolgw, upstream: billing, severity: page}
            exp_annotations:
              summary: "Over 5% of the calls to billing get no usable answer from it."
  - interval: 1m
    input_series:
      - series: 'toolgw_duplicates_stopped_total{job="toolgw", upstream="billing", tool="refund"}'
        values: 0+30x19 600+300x20
    alert_rule_test:
      - {alertname: ToolgwRetryStorm, eval_time: 19m}
      - alertname: ToolgwRetryStorm
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: toolgw, upstream: billing, tool: refund, severity: ticket}
            exp_annotations:
              summary: "Agents repeat billing refund more than once a second."
  - interval: 1m
    input_series:
      - series: 'toolgw_config_last_reload_successful{job="toolgw", instance="a"}'
        values: 1x9 0x30
    alert_rule_test:
      - {alertname: ToolgwReloadRefused, eval_time: 14m}
      - alertname: ToolgwReloadRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: toolgw, instance: a, severity: ticket}
            exp_annotations:
              summary: "a refused its new config and runs on the old one. Its log says why."
  - interval: 1m
    input_series:
      - series: 'toolgw_history_up{job="toolgw", instance="a"}'
        values: 1x9 0x30
    alert_rule_test:
      - {alertname: ToolgwHistoryDown, eval_time: 12m}
      - alertname: ToolgwHistoryDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: toolgw, instance: a, severity: page}
            exp_annotations:
              summary: "a cannot use PostgreSQL, so history piles up in Redis. Its log says why."
  - interval: 1m
    input_series:
      - series: 'toolgw_history_backlog_age_seconds{job="toolgw", instance="a"}'
        values: 0+60x30
    alert_rule_test:
      - {alertname: ToolgwHistoryBehind, eval_time: 12m}
      - alertname: ToolgwHistoryBehind
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: toolgw, severity: ticket}
            exp_annotations:
              summary: "Audit records wait for over 5 minutes to move to PostgreSQL."
