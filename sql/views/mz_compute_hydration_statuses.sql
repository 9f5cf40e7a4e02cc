-- Whether each index and materialized view has hydrated on each replica of its cluster.
-- * object_id: The object's id.
-- * replica_id: The replica's id in `mz_cluster_replicas`.
-- * hydrated: Whether all its workers have hydrated the object's current episode.
-- * hydration_time: How long that took.
SELECT o.id AS object_id,
       r.id AS replica_id,
       e.hydrated_at IS NOT NULL AS hydrated,
       e.hydration_time
FROM (
    SELECT id, cluster_id FROM mz_catalog.mz_indexes
    UNION ALL
    SELECT id, cluster_id FROM mz_catalog.mz_materialized_views
) AS o
JOIN mz_catalog.mz_cluster_replicas AS r ON r.cluster_id = o.cluster_id
LEFT JOIN hydralog.episodes AS e
    ON e.replica = r.replica AND e.run = r.run AND e.export_id = o.id
    AND e.fate = 'live' AND NOT e.superseded
