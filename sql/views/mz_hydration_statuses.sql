-- `mz_compute_hydration_statuses` without the time, and with a row for each object whose cluster
-- has no replicas.
-- * object_id: The object's id.
-- * replica_id: The replica's id in `mz_cluster_replicas`; NULL if there is none.
-- * hydrated: Whether all its workers have hydrated the object's current episode, and still run it.
SELECT o.id AS object_id, s.replica_id, coalesce(s.hydrated, false) AS hydrated
FROM (
    SELECT id FROM mz_catalog.mz_indexes
    UNION ALL
    SELECT id FROM mz_catalog.mz_materialized_views
) AS o
LEFT JOIN mz_internal.mz_compute_hydration_statuses AS s ON s.object_id = o.id
