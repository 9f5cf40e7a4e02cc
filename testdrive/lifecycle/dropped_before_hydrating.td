# An export that is dropped before it hydrates stays readable, and says how far it got.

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
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped"}
{"export_id":"u1","dataflow_id":1,"worker_id":1,"event":"dropped"}
{"export_id":"u2","dataflow_id":2,"worker_id":0,"event":"installed","workers":2}
{"export_id":"u2","dataflow_id":2,"worker_id":1,"event":"installed","workers":2}
{"export_id":"u2","dataflow_id":2,"worker_id":0,"event":"dropped"}
{"export_id":"u2","dataflow_id":2,"worker_id":1,"event":"dropped"}

> SELECT export_id, stage, fate, hydration_time FROM hydralog.episodes
u1 started dropped <null>
u2 installed dropped <null>

> SELECT sum(ended), sum(ended_unhydrated) FROM hydralog.episode_summary
2 2
