# Worker 0 moves on to a new u1 while worker 1 is still hydrating the old one.

$ set-max-tries max-tries=1
$ clock-freeze

$ always name=at-most-once
SELECT export_id, worker_id, event FROM mz_compute_lifecycle_events_per_worker
GROUP BY export_id, worker_id, event HAVING count(*) > 1

$ always name=one-incarnation
SELECT export_id FROM mz_compute_lifecycle_events_per_worker
GROUP BY export_id HAVING count(DISTINCT dataflow_id) > 1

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
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped"}
{"export_id":"u1","dataflow_id":2,"worker_id":0,"event":"installed","workers":2}
{"export_id":"u1","dataflow_id":2,"worker_id":0,"event":"started"}

> SELECT worker_id, dataflow_id, event FROM mz_compute_lifecycle_events_per_worker
0 2 installed
0 2 started

# The late events of the old episode reach its history, and nothing else.
$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"hydrated"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"dropped"}

> SELECT count(*) FROM mz_compute_lifecycle_events_per_worker
2

> SELECT event FROM hydralog.episode_events WHERE dataflow_id = 1 AND worker_id = 1
installed
started
hydrated
dropped

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":2,"worker_id":1,"event":"installed","workers":2}

> SELECT * FROM mz_compute_exports_per_worker
u1 0 2
u1 1 2
