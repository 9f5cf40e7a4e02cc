# Hydration durations are exact, before and after the id is reused.

$ set-max-tries max-tries=1
$ clock-freeze

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","occurred_at":"2026-03-01T09:00:00Z","workers":2}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"installed","occurred_at":"2026-03-01T09:00:00Z","workers":2}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"started","occurred_at":"2026-03-01T09:00:01Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"hydrated","occurred_at":"2026-03-01T09:00:03Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"started","occurred_at":"2026-03-01T09:00:01.5Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"hydrated","occurred_at":"2026-03-01T09:00:03.000250Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped","occurred_at":"2026-03-01T09:00:10Z"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"dropped","occurred_at":"2026-03-01T09:00:10Z"}

> SELECT export_id,
         max(occurred_at) FILTER (WHERE event = 'hydrated')
       - min(occurred_at) FILTER (WHERE event = 'started')
  FROM mz_compute_lifecycle_events_per_worker GROUP BY export_id
u1 00:00:02.00025

> SELECT worker_id, time_ns FROM mz_compute_hydration_times_per_worker

# Until the new episode hydrates there is no duration, rather than a mix of the two.
$ lifecycle-ingest
{"export_id":"u1","dataflow_id":2,"worker_id":0,"event":"installed","occurred_at":"2026-03-01T09:00:20Z","workers":2}
{"export_id":"u1","dataflow_id":2,"worker_id":1,"event":"installed","occurred_at":"2026-03-01T09:00:20Z","workers":2}
{"export_id":"u1","dataflow_id":2,"worker_id":0,"event":"started","occurred_at":"2026-03-01T09:00:21Z"}
{"export_id":"u1","dataflow_id":2,"worker_id":1,"event":"started","occurred_at":"2026-03-01T09:00:21Z"}

> SELECT export_id,
         max(occurred_at) FILTER (WHERE event = 'hydrated')
       - min(occurred_at) FILTER (WHERE event = 'started')
  FROM mz_compute_lifecycle_events_per_worker GROUP BY export_id
u1 <null>

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":2,"worker_id":0,"event":"hydrated","occurred_at":"2026-03-04T10:00:21Z"}
{"export_id":"u1","dataflow_id":2,"worker_id":1,"event":"hydrated","occurred_at":"2026-03-04T10:00:21Z"}

> SELECT export_id,
         max(occurred_at) FILTER (WHERE event = 'hydrated')
       - min(occurred_at) FILTER (WHERE event = 'started')
  FROM mz_compute_lifecycle_events_per_worker GROUP BY export_id
u1 "3 days 01:00:00"

> SELECT dataflow_id, queue_time, hydration_time, hydration_time > '1 day' FROM hydralog.episodes
1 00:00:01 00:00:02.00025 false
2 00:00:01 "3 days 01:00:00" true

> SELECT worker_id, time_ns FROM mz_compute_hydration_times_per_worker
0 262801000000000
1 262801000000000
