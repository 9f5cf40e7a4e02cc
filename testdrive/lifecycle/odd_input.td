# Odd input is repaired or refused, and counted either way.

$ set-max-tries max-tries=1
$ clock-freeze

$ always name=in-order
SELECT export_id, worker_id FROM mz_compute_lifecycle_events_per_worker GROUP BY export_id, worker_id
HAVING NOT bool_or(event = 'installed')
    OR max(occurred_at) FILTER (WHERE event = 'hydrated') < max(occurred_at) FILTER (WHERE event = 'started')

# Normal: a missing `started` takes the time of `installed`.
$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","occurred_at":"2026-03-01T09:00:05Z","workers":1}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"hydrated","occurred_at":"2026-03-01T09:00:06Z"}

> SELECT queue_time, hydration_time FROM hydralog.episodes
00:00:00 00:00:01

> SELECT * FROM hydralog.anomalies

# A repeat, a conflict, an unmet need, a reversed time, a stage after the drop, a worker too many.
$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"hydrated","occurred_at":"2026-03-01T09:00:06Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"hydrated","occurred_at":"2026-03-01T09:00:07Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"write_unblocked","occurred_at":"2026-03-01T09:00:07Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped","occurred_at":"2026-03-01T09:00:01Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"written","occurred_at":"2026-03-01T09:00:08Z"}
{"export_id":"u2","dataflow_id":2,"worker_id":4096,"event":"installed"}

> SELECT stage, dropped_at FROM hydralog.episodes
hydrated "2026-03-01 09:00:06 UTC"

# A resend after the episode has left makes no ghost.
$ clock-advance by=5m

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","occurred_at":"2026-03-01T09:00:05Z","workers":1}

> SELECT export_id FROM hydralog.episodes

> SELECT kind, count FROM hydralog.anomalies
conflict 1
out_of_order 2
over_limit 1
repeat 1
stale 1
time_reversed 1
