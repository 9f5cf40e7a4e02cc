-- `mz_compute_hydration_statuses` without the time.
-- * object_id: The object's id.
-- * replica_id: The replica's id in `mz_cluster_replicas`.
-- * hydrated: Whether all its workers have hydrated the object's current episode.
SELECT object_id, replica_id, hydrated
FROM mz_internal.mz_compute_hydration_statuses
