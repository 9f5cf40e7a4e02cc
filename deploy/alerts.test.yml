# promtool test rules deploy/alerts.test.yml
# src/server/http/tests plays whole services against the same rules.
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

  - name: a death pages until the replica is back or retired, at whichever address
    interval: 1m
    input_series:
      - {series: 'hydralog_replica_dead{replica="gone"}', values: 0 1x60}
      - {series: 'hydralog_replica_dead{replica="retired"}', values: 0 1x5 stale}
      - {series: 'hydralog_replica_dead{replica="back", instance="old"}', values: 0 1x5 stale}
      - {series: 'hydralog_replica_dead{replica="back", instance="new"}', values: _x8 0x52}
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
            exp_annotations: {summary: "A hydralog collector does not answer, so its other alerts cannot fire"}

  - name: so does one of several, but not one that was taken out, nor another program
    interval: 1m
    input_series:
      - {series: 'hydralog_runs{job="all", instance="well", status="live"}', values: 1x20}
      - {series: 'up{job="all", instance="well"}', values: 1x20}
      - {series: 'hydralog_runs{job="all", instance="down", status="live"}', values: 1x5 stale}
      - {series: 'up{job="all", instance="down"}', values: 1x5 0x14}
      - {series: 'hydralog_runs{job="all", instance="out", status="live"}', values: 1x5 stale}
      - {series: 'up{job="all", instance="out"}', values: 1x5 stale}
      - {series: 'up{job="all", instance="other"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: HydralogAbsent
        exp_alerts:
          - exp_labels: {severity: page, job: all, instance: down}
            exp_annotations: {summary: "A hydralog collector does not answer, so its other alerts cannot fire"}

  - name: memory that is foreseen to run out pages, as does a full process, but not a spurt or another finding
    interval: 1m
    input_series:
      - {series: 'hydralog_replica_findings{replica="leak", kind="out_of_memory"}', values: 0x2 1x7}
      - {series: 'hydralog_replica_findings{replica="spurt", kind="out_of_memory"}', values: 0x4 1 0x4}
      - {series: 'hydralog_replica_findings{replica="spurt", kind="growing"}', values: 1x10}
      - {series: 'hydralog_replica_memory_counted_bytes{replica="spurt"}', values: 900x10}
      - {series: 'hydralog_replica_memory_limit_bytes{replica="spurt"}', values: 1000x10}
      - {series: 'hydralog_replica_memory_counted_bytes{replica="full"}', values: 100x2 970x7}
      - {series: 'hydralog_replica_memory_limit_bytes{replica="full"}', values: 1000x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: HydralogMemoryRunningOut}
      - eval_time: 5m
        alertname: HydralogMemoryRunningOut
        exp_alerts:
          - exp_labels: {severity: page, replica: leak}
            exp_annotations: {summary: "leak is about to run out of memory"}
          - exp_labels: {severity: page, replica: full}
            exp_annotations: {summary: "full is about to run out of memory"}
