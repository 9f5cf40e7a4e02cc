# Reconciliation rebuilds a view and its index under their old ids, and leaves the rest alone.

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

> CREATE MATERIALIZED VIEW v AS SELECT DISTINCT a FROM t
> CREATE INDEX on_v ON v (a)
> CREATE INDEX kept ON t (a)

> SELECT name, stage, fate FROM hydralog.episodes WHERE population = 'user'
v written live
on_v hydrated live
kept hydrated live

$ set-from-sql var=kept
SELECT hydrated_at::text FROM hydralog.episodes WHERE name = 'kept'

> ALTER SYSTEM RESTART CONTROLLER WITH (REPLACE (v))

> SELECT export_id, stage, fate, superseded FROM hydralog.episodes
u2 written dropped true
u3 hydrated dropped true
u4 hydrated live false
u2 written live false
u3 hydrated live false

$ set-max-tries max-tries=1

> SELECT DISTINCT details->>'cause' FROM hydralog.episode_events WHERE event = 'dropped'
reconciliation

> SELECT hydrated_at = '${kept}' FROM hydralog.episodes WHERE name = 'kept'
true

> SELECT * FROM v
1
2
