# A user export that is not in mz_objects is always marked dropped, even while objects churn.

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

$ always name=known-or-dropped
SELECT export_id, worker_id FROM mz_compute_lifecycle_events_per_worker
WHERE export_id LIKE 'u%' AND export_id NOT IN (SELECT id FROM mz_objects)
GROUP BY export_id, worker_id HAVING NOT bool_or(event = 'dropped')

$ postgres-execute connection=mz_system background=true
CREATE INDEX churn IN CLUSTER c ON t (a); DROP INDEX churn
CREATE INDEX churn IN CLUSTER c ON t (a); DROP INDEX churn
CREATE INDEX churn IN CLUSTER c ON t (a); DROP INDEX churn
CREATE INDEX churn IN CLUSTER c ON t (a); DROP INDEX churn
CREATE INDEX churn IN CLUSTER c ON t (a); DROP INDEX churn
CREATE INDEX churn IN CLUSTER c ON t (a); DROP INDEX churn
CREATE INDEX churn IN CLUSTER c ON t (a); DROP INDEX churn
CREATE INDEX churn IN CLUSTER c ON t (a); DROP INDEX churn

> CREATE INDEX i ON t (a)
> DROP INDEX i

$ set-max-tries max-tries=default

> SELECT count(DISTINCT export_id) FROM mz_compute_lifecycle_events_per_worker
  WHERE export_id NOT IN (SELECT id FROM mz_objects)
9
