-- The episodes in most trouble among each id's newest, of those that a condition lets through.
SELECT e.replica, e.run, e.export_id, e.dataflow_id
FROM (
    SELECT DISTINCT ON (replica, export_id) *, max(run) OVER (PARTITION BY replica) AS newest_run
    FROM {episodes} AS e WHERE {condition}
    ORDER BY replica, export_id, run DESC, dataflow_id DESC
) AS e
LEFT JOIN hydralog.status AS s ON s.replica = e.replica AND s.run = e.run
    AND s.export_id = e.export_id AND s.dataflow_id = e.dataflow_id
-- One that hydrated and then ended has blockers only if it was lagging, or a worker was silent.
LEFT JOIN (SELECT DISTINCT replica, run, export_id, dataflow_id FROM hydralog.blockers) AS b
    ON b.replica = e.replica AND b.run = e.run
    AND b.export_id = e.export_id AND b.dataflow_id = e.dataflow_id
ORDER BY CASE WHEN s.health = 'degraded' THEN 0
              WHEN s.health <> 'ready' THEN 1
              WHEN e.run < e.newest_run THEN 9
              WHEN e.cause = 'panic' THEN 2
              WHEN e.hydrated_at IS NULL AND e.fate = 'lost' THEN 3
              WHEN b.run IS NOT NULL AND e.fate = 'lost' THEN 4
              WHEN e.hydrated_at IS NULL AND e.population = 'user' THEN 5
              WHEN b.run IS NOT NULL AND e.fate = 'dropped' AND e.population = 'user' THEN 6
              WHEN s.frontier <> 'empty' AND s.advanced_at < now() - interval '3s' THEN 7
              ELSE 8 END,
         e.population DESC, coalesce(s.lag > interval '3s', false) DESC,
         e.hydration_time DESC NULLS LAST, coalesce(s.since, e.started_at, e.installed_at),
         e.dataflow_id
LIMIT {limit}
