# A dataflow that comes and goes between two ticks is recorded whole, to the microsecond.

$ set-max-tries max-tries=1
$ clock-freeze

$ lifecycle-ingest
{"export_id":"t1","dataflow_id":1,"worker_id":0,"event":"installed","occurred_at":"2026-03-01T09:00:00.000001Z","workers":1}
{"export_id":"t1","dataflow_id":1,"worker_id":0,"event":"started","occurred_at":"2026-03-01T09:00:00.000002Z"}
{"export_id":"t1","dataflow_id":1,"worker_id":0,"event":"hydrated","occurred_at":"2026-03-01T09:00:00.000005Z"}
{"export_id":"t1","dataflow_id":1,"worker_id":0,"event":"dropped","occurred_at":"2026-03-01T09:00:00.000009Z"}

> SELECT event, occurred_at FROM mz_compute_lifecycle_events_per_worker
installed "2026-03-01 09:00:00.000001 UTC"
started "2026-03-01 09:00:00.000002 UTC"
hydrated "2026-03-01 09:00:00.000005 UTC"
dropped "2026-03-01 09:00:00.000009 UTC"
