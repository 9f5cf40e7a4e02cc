-- Whether the rules hold, history has each episode once, and any event was refused on the way in.
-- * check: A rule, or a kind of anomaly.
-- * result: `ok`, `FAILED`, or `noted` for an anomaly that refuses nothing.
-- * count: The violations, or the anomalies.
-- * example: One of them.
WITH stages AS (
    SELECT replica, run, export_id, dataflow_id, worker_id,
           count(*) - count(DISTINCT event) AS extra,
           max(occurred_at) FILTER (WHERE event = 'installed') AS installed,
           max(occurred_at) FILTER (WHERE event = 'started') AS started,
           max(occurred_at) FILTER (WHERE event = 'hydrated') AS hydrated,
           max(occurred_at) FILTER (WHERE event = 'write_blocked') AS blocked,
           max(occurred_at) FILTER (WHERE event = 'write_unblocked') AS unblocked,
           max(occurred_at) FILTER (WHERE event = 'written') AS written,
           max(occurred_at) FILTER (WHERE event = 'dropped') AS dropped,
           max(occurred_at) AS latest
    FROM hydralog.episode_events WHERE {is_chosen}
    GROUP BY replica, run, export_id, dataflow_id, worker_id
), violations AS (
    SELECT 'R1 at most once' AS rule, export_id FROM stages WHERE extra > 0
    UNION ALL
    SELECT 'R2 one incarnation', export_id FROM hydralog.episodes
    WHERE NOT superseded AND {is_chosen}
    GROUP BY replica, run, export_id HAVING count(*) > 1
    UNION ALL
    SELECT 'R3 order', export_id FROM stages
    WHERE installed IS NULL OR started < installed OR hydrated < started OR blocked < hydrated
       OR unblocked < blocked OR written < coalesce(unblocked, hydrated) OR dropped < latest
       OR (hydrated IS NOT NULL AND started IS NULL)
       OR (coalesce(blocked, written) IS NOT NULL AND hydrated IS NULL)
       OR (unblocked IS NOT NULL AND blocked IS NULL)
       OR (written IS NOT NULL AND blocked IS NOT NULL AND unblocked IS NULL)
    UNION ALL
    -- Rows belong to an episode, and one that is called dropped is marked so on every worker.
    SELECT 'R4 orphans', coalesce(s.export_id, e.export_id)
    FROM stages AS s FULL JOIN (SELECT * FROM hydralog.episodes WHERE {is_chosen}) AS e
        ON e.export_id = s.export_id AND e.dataflow_id = s.dataflow_id AND e.run = s.run
            AND e.replica = s.replica
    WHERE s.export_id IS NULL OR e.export_id IS NULL OR (e.fate = 'dropped' AND s.dropped IS NULL)
    UNION ALL
    SELECT 'history once', export_id FROM hydralog.history WHERE {is_chosen}
    GROUP BY replica, run, export_id, dataflow_id HAVING count(*) > 1
)
SELECT r.rule AS "check", CASE WHEN count(v.export_id) = 0 THEN 'ok' ELSE 'FAILED' END AS result,
       count(v.export_id) AS count, min(v.export_id) AS example
FROM (VALUES ('R1 at most once'), ('R2 one incarnation'), ('R3 order'), ('R4 orphans'),
             ('history once')) AS r (rule)
LEFT JOIN violations AS v ON v.rule = r.rule
GROUP BY r.rule
UNION ALL
SELECT 'anomaly: ' || kind,
       CASE WHEN kind IN ('conflict', 'out_of_order', 'over_limit') THEN 'FAILED' ELSE 'noted' END,
       count, example
FROM hydralog.anomalies
ORDER BY 1
