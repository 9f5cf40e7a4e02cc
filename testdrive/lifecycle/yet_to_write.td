# Two views have hydrated and not written. One still may; the other never will.

$ set-max-tries max-tries=1
$ clock-freeze

$ always name=orphans-are-marked
SELECT export_id, worker_id FROM mz_compute_lifecycle_events_per_worker AS l
LEFT JOIN mz_compute_exports_per_worker AS x USING (export_id, worker_id, dataflow_id)
GROUP BY export_id, worker_id
HAVING (count(x.dataflow_id) = 0) <> bool_or(l.event = 'dropped')

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":2,"details":{"sink":true}}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"installed","workers":2,"details":{"sink":true}}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"started"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"started"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"hydrated"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"hydrated"}
{"export_id":"u2","dataflow_id":2,"worker_id":0,"event":"installed","workers":2,"details":{"sink":true}}
{"export_id":"u2","dataflow_id":2,"worker_id":1,"event":"installed","workers":2,"details":{"sink":true}}
{"export_id":"u2","dataflow_id":2,"worker_id":0,"event":"started"}
{"export_id":"u2","dataflow_id":2,"worker_id":1,"event":"started"}
{"export_id":"u2","dataflow_id":2,"worker_id":0,"event":"hydrated"}
{"export_id":"u2","dataflow_id":2,"worker_id":1,"event":"hydrated"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"write_blocked"}
{"export_id":"u2","dataflow_id":2,"worker_id":0,"event":"write_blocked"}
{"export_id":"u2","dataflow_id":2,"worker_id":0,"event":"dropped"}
{"export_id":"u2","dataflow_id":2,"worker_id":1,"event":"dropped"}

> SELECT export_id, max(reason), bool_or(event = 'dropped') FROM mz_compute_lifecycle_events_per_worker
  WHERE details->>'sink' = 'true' GROUP BY export_id
u1 read_only false
u2 read_only true

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"write_unblocked"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"written"}

> SELECT export_id, stage, fate FROM hydralog.episodes
u1 written live
u2 write_blocked dropped
