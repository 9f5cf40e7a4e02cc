# After a controller restart the first query is t1 again, inside the window of the old t1.

> CREATE CLUSTER c SIZE 'scale=1,workers=2'
> SET cluster = c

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

$ always name=in-order
SELECT export_id, worker_id FROM mz_compute_lifecycle_events_per_worker GROUP BY export_id, worker_id
HAVING NOT bool_or(event = 'installed')
    OR max(occurred_at) FILTER (WHERE event = 'hydrated') < max(occurred_at) FILTER (WHERE event = 'started')

> CREATE TABLE t (a int)
> INSERT INTO t VALUES (1), (2), (2)

$ set-max-tries max-tries=1

> SELECT count(*) FROM t
3

> BEGIN
> DECLARE s CURSOR FOR SUBSCRIBE t
$ set-regex match=^\d{13}$ replacement=<time>
> FETCH 2 s WITH (timeout = '30s')
<time> 1 1
<time> 2 2

$ postgres-execute connection=mz_system
ALTER SYSTEM RESTART CONTROLLER

! FETCH s
contains:the controller restarted
> ROLLBACK

> SELECT count(*) FROM t
3

> SELECT export_id, dataflow_id, fate, superseded FROM hydralog.episodes
t1 0 dropped true
t2 1 dropped false
t1 2 dropped false

> SELECT dataflow_id, event, count(*) FROM mz_compute_lifecycle_events_per_worker
  WHERE export_id = 't1' GROUP BY dataflow_id, event
2 installed 2
2 started 2
2 hydrated 2
2 dropped 2
