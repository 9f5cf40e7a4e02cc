# An index on a view whose cluster has no replicas waits, and holds no slot meanwhile.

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

> ALTER SYSTEM SET compute_hydration_concurrency = 1
> CREATE CLUSTER idle SIZE 'scale=1,workers=1', REPLICATION FACTOR 0
> CREATE MATERIALIZED VIEW v IN CLUSTER idle AS SELECT sum(a) AS total FROM t
> CREATE INDEX waiting ON v (total)
> CREATE INDEX other ON t (a)

> SELECT name, stage, fate FROM hydralog.episodes WHERE population = 'user'
waiting installed live
other hydrated live

> INSERT INTO t VALUES (10)
> ALTER CLUSTER idle SET (REPLICATION FACTOR 2)

> SELECT name, stage, fate FROM hydralog.episodes WHERE population = 'user'
waiting hydrated live
other hydrated live
v written live
v written live

$ set-max-tries max-tries=1

> SELECT * FROM v
15

# The store outlives its replicas, and the next one corrects it.
> ALTER CLUSTER idle SET (REPLICATION FACTOR 0)
> DELETE FROM t WHERE a = 2
> ALTER CLUSTER idle SET (REPLICATION FACTOR 1)
> SELECT * FROM v
11
