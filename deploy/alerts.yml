# Alert rules for Prometheus. docs/on-call.md says what to do about each.
groups:
  - name: hydralog
    rules:
      - alert: HydralogStuck
        # An export that is merely lagging has an alert of its own, and so has a full disk.
        expr: |
          hydralog_replica_not_ready_seconds{population="user"} > 600
          and sum without (health) (hydralog_replica_exports{health!~"ready|lagging"}) > 0
          unless ignoring (replica, population) hydralog_storage_failing == 1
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

      - alert: HydralogMemoryRunningOut
        expr: |
          sum without (kind) (hydralog_replica_findings{kind="out_of_memory"}) > 0
          or hydralog_replica_memory_counted_bytes / hydralog_replica_memory_limit_bytes > 0.95
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} is about to run out of memory"

      - alert: HydralogCrashLooping
        # Clean exits count only if unhydrated, so that deploys and batch jobs page nobody.
        expr: |
          sum without (ended_by) (increase(hydralog_replica_runs_ended_total{ended_by!="exit"}[15m])) > 2.5
          or (increase(hydralog_replica_runs_begun_total[15m]) > 2.5
              and increase(hydralog_replica_panics_total[15m]) > 2.5)
          or sum without (kind) (hydralog_replica_trouble{kind="crash_loop"}) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} keeps crashing"

      - alert: HydralogDead
        expr: hydralog_replica_dead == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} has died, and has not started again"

      - alert: HydralogPanicked
        expr: |
          sum without (kind) (hydralog_replica_trouble{kind="panicked"}) > 0
          unless hydralog_replica_dead == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} has lost exports to a panic, and has not built them again"

      - alert: HydralogUnbuilt
        # A release may drop a few exports on purpose. Those are left to HydralogIncomplete.
        expr: |
          sum without (kind) (hydralog_replica_trouble{kind="missing"}) > 0
          > sum without (health, population) (hydralog_replica_exports{population="user"})
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} has not built most of the exports that its previous run kept"

      - alert: HydralogUnseen
        expr: hydralog_replica_trouble{kind=~"name_clash|refused"} > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.replica }} has exports that the collector cannot see: {{ $labels.kind }}"

      - alert: HydralogIncomplete
        expr: hydralog_replica_trouble{kind=~"missing|shed"} > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.replica }} does not pass the gate, for exports that are {{ $labels.kind }}"

      - alert: HydralogCannotStore
        expr: hydralog_storage_failing == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The collector {{ $labels.instance }} cannot store events, and so takes none"

      - alert: HydralogAbsent
        # A target is a collector if it has answered as one within a week, or its job says so.
        expr: |
          (up == 0 and on (job, instance) last_over_time(hydralog_runs{status="live"}[7d]))
          or up{job="hydralog"} == 0
          or on () absent(hydralog_runs)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "A hydralog collector does not answer, so its other alerts cannot fire"
