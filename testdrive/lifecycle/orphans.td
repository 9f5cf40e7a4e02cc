# Orphan rows are present and marked inside the window, and gone after it.

$ set-max-tries max-tries=1
$ clock-freeze

$ always name=orphans-are-marked
SELECT export_id, worker_id FROM mz_compute_lifecycle_events_per_worker AS l
LEFT JOIN mz_compute_exports_per_worker AS x USING (export_id, worker_id, dataflow_id)
GROUP BY export_id, worker_id
HAVING (count(x.dataflow_id) = 0) <> bool_or(l.event = 'dropped')

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":2}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"installed","workers":2}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"started"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"started"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"hydrated"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"hydrated"}

> SELECT event, count(*) FROM mz_compute_lifecycle_events_per_worker
  WHERE export_id NOT IN (SELECT export_id FROM mz_compute_exports) GROUP BY event

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped"}

# The window opens only when the last worker lets go.
$ clock-advance by=1h

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"dropped"}

$ clock-advance by=299999999us

> SELECT event, count(*) FROM mz_compute_lifecycle_events_per_worker
  WHERE export_id NOT IN (SELECT export_id FROM mz_compute_exports) GROUP BY event
installed 2
started 2
hydrated 2
dropped 2

$ clock-advance by=1us

> SELECT event, count(*) FROM mz_compute_lifecycle_events_per_worker
  WHERE export_id NOT IN (SELECT export_id FROM mz_compute_exports) GROUP BY event

> SELECT expired FROM hydralog.retention WHERE population = 'user'
1
