-- `mz_compute_hydration_statuses` without the time, and with a row for each object whose cluster
-- has no replicas.
-- * object_id: The object's id.
-- * replica_id: The replica's id in `mz_cluster_replicas`; NULL if there is none.
-- * hydrated: Whether all its workers have hydrated the object's current episode, and still run it.
SELECT object_id, replica_id, hydrated
FROM mz_internal.mz_compute_hydration_statuses
UNION ALL
SELECT o.id, NULL, false
FROM mz_catalog.mz_objects AS o
JOIN mz_catalog.mz_clusters AS c ON c.id = o.cluster_id
WHERE c.replication_factor = 0
