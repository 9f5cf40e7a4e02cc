-- What waits, hydrates or may not write, since when, and on which workers; oldest first.
WITH open AS (
    SELECT e.*, r.workers
    FROM hydralog.episodes AS e
    JOIN hydralog.replicas AS r ON r.replica = e.replica AND r.run = e.run
    WHERE e.fate = 'live' AND NOT e.superseded
      AND (e.hydrated_at IS NULL OR (e.details->>'sink' = 'true' AND e.written_at IS NULL)
           OR e.stage = 'write_blocked')
), said AS (
    SELECT v.replica, v.run, v.export_id, v.dataflow_id, v.worker_id, max(v.occurred_at) AS since,
           max(CASE v.event WHEN 'installed' THEN 1 WHEN 'started' THEN 2 WHEN 'hydrated' THEN 3
                            WHEN 'write_blocked' THEN 4 WHEN 'write_unblocked' THEN 5
                            ELSE 6 END) AS step
    FROM open AS o JOIN hydralog.episode_events AS v
        ON v.export_id = o.export_id AND v.dataflow_id = o.dataflow_id AND v.run = o.run
            AND v.replica = o.replica
    GROUP BY v.replica, v.run, v.export_id, v.dataflow_id, v.worker_id
), workers AS (
    -- Every worker of the run, so that one that has said nothing is listed too.
    SELECT o.replica, o.export_id, o.dataflow_id, o.name, o.worker_id,
           coalesce(s.since, o.installed_at) AS since,
           CASE WHEN s.step IS NULL AND o.hydrated_at IS NULL THEN 'silent'
                WHEN s.step = 1 THEN 'waiting'
                WHEN s.step = 2 THEN 'hydrating'
                WHEN s.step = 4 THEN 'write_blocked'
                WHEN s.step = 5 OR (s.step = 3 AND o.stage = 'hydrated') THEN 'writing'
           END AS state
    FROM (SELECT *, unnest(range(0, workers)) AS worker_id FROM open) AS o
    LEFT JOIN said AS s ON s.replica = o.replica AND s.run = o.run AND s.export_id = o.export_id
        AND s.dataflow_id = o.dataflow_id AND s.worker_id = o.worker_id
)
SELECT replica, export_id, dataflow_id, name, state, min(since) AS since,
       now() - min(since) AS stuck_for,
       array_to_string(array_sort(array_agg(worker_id)), ',') AS workers
FROM workers
WHERE state IS NOT NULL
GROUP BY replica, export_id, dataflow_id, name, state
ORDER BY since, replica, dataflow_id, export_id, state
