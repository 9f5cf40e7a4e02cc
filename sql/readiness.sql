-- The newest run of each replica, with the current episode of each of its ids and the workers that
-- have hydrated it. A run with no episodes gives one row of NULLs.
SELECT r.replica, r.run, r.status, r.workers, e.export_id, e.name, e.population, e.stage, e.fate,
       e.hydrated_at IS NOT NULL AS hydrated,
       coalesce(e.details->>'sink' = 'true', false) AND e.written_at IS NULL AS unwritten,
       w.done, w.dropping, s.health, e.cause, r.ended_by, r.first_worker, r.first_seen_at,
       r.all_heard_at, e.dataflow_id, s.since, s.frontier, s.lag, s.wallclock_lag, now() AS now,
       current_setting('compute_lag_threshold')::interval AS lag_threshold
FROM (SELECT DISTINCT ON (replica) * FROM hydralog.replicas ORDER BY replica, run DESC) AS r
LEFT JOIN hydralog.episodes AS e ON e.replica = r.replica AND e.run = r.run AND NOT e.superseded
LEFT JOIN hydralog.status AS s ON s.replica = e.replica AND s.run = e.run
      AND s.export_id = e.export_id AND s.dataflow_id = e.dataflow_id
LEFT JOIN (
    SELECT replica, run, export_id, dataflow_id,
           array_agg(worker_id) FILTER (WHERE event = 'hydrated') AS done,
           count(*) FILTER (WHERE event = 'dropped') > 0 AS dropping
    FROM hydralog.episode_events
    WHERE event IN ('hydrated', 'dropped')
      AND export_id IN (SELECT export_id FROM hydralog.episodes WHERE fate = 'live')
    GROUP BY replica, run, export_id, dataflow_id
) AS w ON w.replica = e.replica AND w.run = e.run AND w.export_id = e.export_id
      AND w.dataflow_id = e.dataflow_id
WHERE {replica} IN ('', r.replica)
   OR r.replica IN (SELECT m.replica FROM mz_catalog.mz_cluster_replicas AS m
                    JOIN mz_catalog.mz_clusters AS c ON c.id = m.cluster_id
                    WHERE c.name = {replica})
ORDER BY r.replica, e.dataflow_id, e.export_id
