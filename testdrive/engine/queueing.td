# With one slot, an index waits until the view that holds the slot is dropped.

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

> ALTER SYSTEM SET compute_hydration_concurrency = 1

> CREATE MATERIALIZED VIEW spin AS
  WITH MUTUALLY RECURSIVE x (a int) AS (SELECT 1 EXCEPT ALL SELECT a FROM x) SELECT * FROM x
> CREATE INDEX i ON t (a)

> SELECT name, stage, fate FROM hydralog.episodes WHERE population = 'user'
spin started live
i installed live

$ set-max-tries max-tries=default

# An export with no inputs needs no slot.
> CREATE MATERIALIZED VIEW one AS SELECT 1

> SELECT name, stage, fate FROM hydralog.episodes WHERE population = 'user'
spin started live
i installed live
one written live

> DROP MATERIALIZED VIEW spin

> SELECT name, stage, fate FROM hydralog.episodes WHERE population = 'user'
spin started dropped
i hydrated live
one written live
