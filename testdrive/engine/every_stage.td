# An index and a materialized view go through every stage.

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

> CREATE DEFAULT INDEX ON t
> CREATE MATERIALIZED VIEW v AS SELECT a, count(*) AS n FROM t GROUP BY a

> SELECT o.name, l.event, count(*) FROM mz_compute_lifecycle_events_per_worker AS l
  JOIN mz_objects AS o ON o.id = l.export_id GROUP BY o.name, l.event
t_primary_idx installed 2
t_primary_idx started 2
t_primary_idx hydrated 2
v installed 2
v started 2
v hydrated 2
v written 1

$ set-max-tries max-tries=1

> SELECT object_id, hydrated FROM mz_internal.mz_hydration_statuses
u2 true
u3 true

> DELETE FROM t WHERE a = 1
> INSERT INTO t SELECT a + 1 FROM t
> SELECT * FROM v
2 2
3 2

! DROP TABLE t
contains:still depended upon by materialized view "v"

> DROP TABLE t CASCADE

> SELECT name, stage, fate FROM hydralog.episodes WHERE population = 'user'
t_primary_idx hydrated dropped
v written dropped
