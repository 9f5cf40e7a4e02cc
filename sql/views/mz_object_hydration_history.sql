-- Every attempt to hydrate an export in `hydralog.history`, the failed ones included.
-- * object_id: The export's id.
-- * cluster_id: The cluster's id while the engine has the replica; else the replica's name.
-- * replica_id: The replica's id while the engine has it; else its name.
-- * installed_at: When the earliest worker installed it.
-- * started_at: When the earliest worker started it.
-- * hydrated_at: When the latest worker hydrated it; NULL until all have.
-- * status: `hydrated`; else `hydrating` while it is live, or `dropped` or `lost`.
SELECT h.export_id AS object_id,
       coalesce(r.cluster_id, h.replica) AS cluster_id,
       coalesce(r.id, h.replica) AS replica_id,
       h.installed_at,
       h.started_at,
       h.hydrated_at,
       CASE WHEN h.hydrated_at IS NOT NULL THEN 'hydrated'
            WHEN h.fate = 'live' THEN 'hydrating'
            ELSE h.fate
       END AS status
FROM mz_catalog.mz_cluster_replicas AS r
RIGHT JOIN hydralog.history AS h ON r.replica = h.replica AND r.run = h.run
