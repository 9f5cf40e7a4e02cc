-- How each of some episodes is doing.
SELECT e.replica, e.run, e.export_id, e.dataflow_id, e.name, e.stage, e.fate, e.cause, s.health,
       e.hydration_time, now() AS now, e.alive_until,
       s.frontier, s.advanced_at, s.lag, s.wallclock_lag,
       coalesce(s.since, e.started_at, e.installed_at) AS since
FROM (SELECT * FROM {episodes} AS e WHERE {keys}) AS e
LEFT JOIN hydralog.status AS s ON s.replica = e.replica AND s.run = e.run
    AND s.export_id = e.export_id AND s.dataflow_id = e.dataflow_id
