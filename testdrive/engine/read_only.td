# A read-only cluster hydrates but does not write, until the cut-over.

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

> ALTER CLUSTER c SET (READ ONLY true)
> CREATE MATERIALIZED VIEW v AS SELECT max(a) FROM t

> SELECT name, stage, fate FROM hydralog.episodes WHERE population = 'user'
v write_blocked live

> INSERT INTO t VALUES (7)
> ALTER CLUSTER c SET (READ ONLY false)

> SELECT event, reason FROM mz_compute_lifecycle_events_per_worker WHERE event LIKE 'writ%'
write_blocked read_only
write_unblocked <null>
written <null>

$ set-max-tries max-tries=1

> SELECT * FROM v
7
