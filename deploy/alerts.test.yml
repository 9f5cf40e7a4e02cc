# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: an export that stays unready pages, and one that hydrates in time or is a query does not
    interval: 1m
    input_series:
      - {series: 'hydralog_replica_not_ready_seconds{replica="stuck", population="user"}', values: 0+60x15}
      - {series: 'hydralog_replica_exports{replica="stuck", population="user", health="hydrating"}', values: 1x15}
      - {series: 'hydralog_replica_not_ready_seconds{replica="slow", population="user"}', values: 0+60x9 0x5}
      - {series: 'hydralog_replica_exports{replica="slow", population="user", health="hydrating"}', values: 1x9 0x5}
      - {series: 'hydralog_replica_not_ready_seconds{replica="slow", population="transient"}', values: 0+60x15}
      - {series: 'hydralog_replica_exports{replica="slow", population="transient", health="hydrating"}', values: 1x15}
      - {series: 'hydralog_replica_not_ready_seconds{replica="behind", population="user"}', values: 0+60x15}
      - {series: 'hydralog_replica_exports{replica="behind", population="user", health="lagging"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 10m, alertname: HydralogStuck}
      - eval_time: 12m
        alertname: HydralogStuck
        exp_alerts:
          - exp_labels: {severity: page, replica: stuck, population: user}
            exp_annotations: {summary: stuck has an export that has not been ready for 12m 0s}

  - name: a lag or a silent worker pages if it lasts
    interval: 1m
    input_series:
      - {series: 'hydralog_replica_exports{replica="behind", population="user", health="lagging"}', values: 0 1x5}
      - {series: 'hydralog_replica_exports{replica="asleep", population="user", health="degraded"}', values: 0 2x5}
      - {series: 'hydralog_replica_exports{replica="brief", population="user", health="lagging"}', values: 0 1 0 1 0}
      - {series: 'hydralog_replica_exports{replica="well", population="user", health="ready"}', values: 3x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: HydralogLagging
        exp_alerts:
          - exp_labels: {severity: page, replica: behind}
            exp_annotations: {summary: behind has exports that are lagging or degraded}
          - exp_labels: {severity: page, replica: asleep}
            exp_annotations: {summary: asleep has exports that are lagging or degraded}

  - name: kills and panics are a crash loop, and clean exits or one crash are not
    interval: 1m
    input_series:
      - {series: 'hydralog_replica_runs_ended_total{replica="killed", ended_by="successor"}', values: 0x15 1 1 2 2}
      - {series: 'hydralog_replica_runs_ended_total{replica="killed", ended_by="silence"}', values: 0x15 0 1 1 1}
      - {series: 'hydralog_replica_runs_begun_total{replica="panics"}', values: 1x15 2 3 4 4}
      - {series: 'hydralog_replica_panics_total{replica="panics"}', values: 0x15 1 2 3 3}
      - {series: 'hydralog_replica_runs_ended_total{replica="job", ended_by="exit"}', values: 0+1x19}
      - {series: 'hydralog_replica_runs_begun_total{replica="job"}', values: 1+1x19}
      - {series: 'hydralog_replica_panics_total{replica="job"}', values: 0x19}
      - {series: 'hydralog_replica_runs_begun_total{replica="once"}', values: 1x15 2x3}
      - {series: 'hydralog_replica_panics_total{replica="once"}', values: 0x15 8x3}
    alert_rule_test:
      - {eval_time: 17m, alertname: HydralogCrashLooping}
      - eval_time: 19m
        alertname: HydralogCrashLooping
        exp_alerts:
          - exp_labels: {severity: page, replica: killed}
            exp_annotations: {summary: killed keeps crashing}
          - exp_labels: {severity: page, replica: panics}
            exp_annotations: {summary: panics keeps crashing}

  - name: a death pages after its series have left, until the replica is back
    interval: 1m
    input_series:
      - {series: 'hydralog_replica_dead{replica="gone"}', values: 0 1x5 stale}
      - {series: 'hydralog_replica_dead{replica="back"}', values: 0 1x5 stale _x20 0x40}
      - {series: 'hydralog_replica_dead{replica="exited"}', values: 0x5 stale}
    alert_rule_test:
      - eval_time: 1h
        alertname: HydralogDead
        exp_alerts:
          - exp_labels: {severity: page, replica: gone}
            exp_annotations: {summary: "gone has died, and has not started again"}

  - name: a collector that stops answering pages
    interval: 1m
    input_series:
      - {series: 'hydralog_runs{status="live"}', values: 1x5 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: HydralogAbsent}
      - eval_time: 9m
        alertname: HydralogAbsent
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No hydralog collector answers, so its other alerts cannot fire"}
