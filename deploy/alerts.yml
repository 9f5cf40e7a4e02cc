# Alert rules for Prometheus. docs/on-call.md says what to do about each.
groups:
  - name: hydralog
    rules:
      - alert: HydralogStuck
        # An export that is merely lagging has an alert of its own.
        expr: |
          hydralog_replica_not_ready_seconds{population="user"} > 600
          and sum without (health) (hydralog_replica_exports{health!~"ready|lagging"}) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} has an export that has not been ready for {{ $value | humanizeDuration }}"

      - alert: HydralogLagging
        # The threshold is the server's compute_lag_threshold.
        expr: |
          sum without (health, population) (
            hydralog_replica_exports{population="user", health=~"lagging|degraded"}
          ) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} has exports that are lagging or degraded"

      - alert: HydralogCrashLooping
        # Clean exits do not count, so that deploys and batch jobs page nobody.
        expr: |
          sum without (ended_by) (increase(hydralog_replica_runs_ended_total{ended_by!="exit"}[15m])) > 2.5
          or (increase(hydralog_replica_runs_begun_total[15m]) > 2.5
              and increase(hydralog_replica_panics_total[15m]) > 2.5)
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} keeps crashing"

      - alert: HydralogDead
        # A dead replica's series leave with its last episode, and the alert must outlast them.
        expr: last_over_time(hydralog_replica_dead[1d]) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} has died, and has not started again"

      - alert: HydralogAbsent
        expr: absent(hydralog_runs)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No hydralog collector answers, so its other alerts cannot fire"
