-- What a timeline draws: counts, then the episodes most worth showing, each with its rows.
-- The names in braces are filled in with quoted values.
SELECT replica,
       count(*) FILTER (WHERE {replica} IN ('', replica) AND {population} IN ('', population)
                          AND strpos(lower(concat(export_id, ' ', name)), lower({text})) > 0)
                              AS matching,
       now() AS now
FROM {episodes} AS e
GROUP BY replica
ORDER BY replica;

WITH shown AS (
    SELECT replica, run, export_id, dataflow_id, name, population, stage, fate, superseded,
           hydrated_at, installed_at, details
    FROM {episodes} AS e
    WHERE {replica} IN ('', replica) AND {population} IN ('', population)
      AND strpos(lower(concat(export_id, ' ', name)), lower({text})) > 0
    -- User episodes first, then transient ones that are live, never hydrated, or were slow.
    ORDER BY CASE WHEN population = 'user' THEN 0
                  WHEN fate = 'live' OR hydration_time IS NULL
                    OR hydration_time
                       > current_setting('compute_lifecycle_slow_threshold')::interval THEN 1
                  ELSE 2
             END,
             installed_at DESC
    LIMIT {limit}
)
SELECT DISTINCT s.replica, s.run, s.export_id, s.dataflow_id, s.name, s.population, s.stage, s.fate,
       s.superseded, s.hydrated_at, s.installed_at, s.details, v.worker_id, v.event, v.occurred_at,
       v.details->>'cause' AS cause
FROM shown AS s
JOIN {events} AS v
    ON v.export_id = s.export_id AND v.dataflow_id = s.dataflow_id AND v.run = s.run
    AND v.replica = s.replica
ORDER BY s.installed_at, s.replica, s.run, s.dataflow_id, s.export_id, v.worker_id, v.occurred_at;
