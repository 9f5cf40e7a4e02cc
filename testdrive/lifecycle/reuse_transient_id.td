# The controller restarts, and its first query is t1 again while the old t1 still lingers.

$ set-max-tries max-tries=1
$ clock-freeze

$ always name=at-most-once
SELECT export_id, worker_id, event FROM mz_compute_lifecycle_events_per_worker
GROUP BY export_id, worker_id, event HAVING count(*) > 1

$ lifecycle-ingest
{"export_id":"t1","dataflow_id":1,"worker_id":0,"event":"installed","workers":2}
{"export_id":"t1","dataflow_id":1,"worker_id":1,"event":"installed","workers":2}
{"export_id":"t1","dataflow_id":1,"worker_id":0,"event":"started"}
{"export_id":"t1","dataflow_id":1,"worker_id":1,"event":"started"}
{"export_id":"t1","dataflow_id":1,"worker_id":0,"event":"hydrated"}
{"export_id":"t1","dataflow_id":1,"worker_id":1,"event":"hydrated"}
{"export_id":"t1","dataflow_id":1,"worker_id":0,"event":"dropped"}
{"export_id":"t1","dataflow_id":1,"worker_id":1,"event":"dropped"}

> SELECT dataflow_id, event, count(*) FROM mz_compute_lifecycle_events_per_worker
  WHERE export_id = 't1' GROUP BY dataflow_id, event
1 installed 2
1 started 2
1 hydrated 2
1 dropped 2

$ clock-advance by=4m

$ lifecycle-ingest
{"export_id":"t1","dataflow_id":2,"worker_id":0,"event":"installed","workers":2}
{"export_id":"t1","dataflow_id":2,"worker_id":1,"event":"installed","workers":2}
{"export_id":"t1","dataflow_id":2,"worker_id":0,"event":"started"}
{"export_id":"t1","dataflow_id":2,"worker_id":1,"event":"started"}

> SELECT dataflow_id, event, count(*) FROM mz_compute_lifecycle_events_per_worker
  WHERE export_id = 't1' GROUP BY dataflow_id, event
2 installed 2
2 started 2

> SELECT dataflow_id, fate, superseded FROM hydralog.episodes
1 dropped true
2 live false

# The old episode's retraction falls due, and takes nothing of the new one with it.
$ clock-advance by=1m

> SELECT dataflow_id, event, count(*) FROM mz_compute_lifecycle_events_per_worker
  WHERE export_id = 't1' GROUP BY dataflow_id, event
2 installed 2
2 started 2

> SELECT dataflow_id FROM hydralog.episodes
2
