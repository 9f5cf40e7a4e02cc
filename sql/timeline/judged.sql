-- Every episode known, with its health, the time that it took, and its rank among the troubled.
SELECT e.*, coalesce(s.health, CASE WHEN e.fate = 'live' THEN 'superseded' ELSE e.fate END) AS health,
       coalesce(e.hydration_time,
                coalesce(e.alive_until, e.dropped_at, CASE WHEN e.fate = 'live' THEN now() END)
                    - coalesce(e.started_at, e.installed_at)) AS took,
       -- The first four ranks are trouble. A failure that a newer run has followed is not.
       CASE WHEN s.health = 'degraded' THEN 0
            WHEN s.health <> 'ready' THEN 1
            WHEN e.run = r.run AND (e.cause = 'panic' OR (e.fate = 'lost' AND e.hydrated_at IS NULL))
                THEN 2
            WHEN e.run = r.run AND e.cause = 'silence' AND e.fate = 'lost' THEN 3
            WHEN e.population = 'user' THEN 4
            WHEN e.fate = 'live' OR e.hydration_time IS NULL
              OR e.hydration_time > current_setting('compute_lifecycle_slow_threshold')::interval
                THEN 5
            ELSE 6
       END AS trouble,
       c.step AS critical_step
FROM {episodes} AS e
LEFT JOIN hydralog.status AS s ON s.replica = e.replica AND s.run = e.run
    AND s.export_id = e.export_id AND s.dataflow_id = e.dataflow_id
LEFT JOIN (SELECT replica, max(run) AS run FROM hydralog.replicas GROUP BY replica) AS r
    ON r.replica = e.replica
LEFT JOIN {path} AS c ON c.replica = e.replica AND c.run = e.run
    AND c.export_id = e.export_id AND c.dataflow_id = e.dataflow_id
