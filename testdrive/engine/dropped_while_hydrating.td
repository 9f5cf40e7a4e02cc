# A recursion that never converges starves nothing, and is never taken for hydrated.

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

> CREATE VIEW spin AS
  WITH MUTUALLY RECURSIVE x (a int) AS (SELECT 1 EXCEPT ALL SELECT a FROM x) SELECT * FROM x
> CREATE DEFAULT INDEX i ON spin

> SELECT sum(a) FROM t
5

> DROP INDEX i

> SELECT event, count(*) FROM mz_compute_lifecycle_events_per_worker WHERE export_id = 'u3' GROUP BY event
installed 2
started 2
dropped 2

> SET statement_timeout = '1s'
! SELECT * FROM spin
contains:statement timeout
> RESET statement_timeout

$ set-max-tries max-tries=default

> SELECT stage, fate FROM hydralog.episodes WHERE export_id = 't2'
started dropped
