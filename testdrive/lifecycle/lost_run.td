# A replica starts again. Its open episodes are lost, and no `dropped` row is invented.

$ set-max-tries max-tries=1
$ clock-freeze

$ always name=orphans-are-marked
SELECT export_id, worker_id FROM mz_compute_lifecycle_events_per_worker AS l
LEFT JOIN mz_compute_exports_per_worker AS x USING (export_id, worker_id, dataflow_id)
GROUP BY export_id, worker_id
HAVING (count(x.dataflow_id) = 0) <> bool_or(l.event = 'dropped')

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":1,"run":1}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"started","run":1}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":1,"run":2}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"hydrated","run":1}

> SELECT event FROM mz_compute_lifecycle_events_per_worker
installed

> SELECT run, stage, fate, dropped_at FROM hydralog.episodes
1 hydrated lost <null>
2 installed live <null>

> SELECT run, status FROM hydralog.replicas WHERE replica = 'default'
1 lost
2 live
