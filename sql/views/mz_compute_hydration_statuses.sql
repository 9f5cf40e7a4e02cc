-- Whether each index and materialized view has hydrated on each replica of its cluster, and each
-- user export of an outside program on that.
-- * object_id: The object's id.
-- * replica_id: The replica's id in `mz_cluster_replicas`.
-- * hydrated: Whether all its workers have hydrated the object's current episode, and still run it.
-- * hydration_time: From its installation to its hydration.
SELECT o.id AS object_id,
       r.id AS replica_id,
       e.hydrated_at IS NOT NULL AS hydrated,
       e.hydrated_at - e.installed_at AS hydration_time
FROM mz_catalog.mz_objects AS o
JOIN mz_catalog.mz_cluster_replicas AS r ON r.cluster_id = o.cluster_id
LEFT JOIN hydralog.status AS s
    ON s.replica = r.replica AND s.run = r.run AND s.export_id = o.id
    AND s.health NOT IN ('degraded', 'hydrating')
LEFT JOIN hydralog.episodes AS e
    ON e.replica = s.replica AND e.run = s.run AND e.export_id = s.export_id
    AND e.dataflow_id = s.dataflow_id
