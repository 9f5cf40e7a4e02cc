-- R1 to R4 on one replica, through the relations that Materialize has too. No rows means sound.
WITH lifecycle AS (SELECT * FROM mz_introspection.mz_compute_lifecycle_events_per_worker),
     exports AS (SELECT * FROM mz_introspection.mz_compute_exports_per_worker),
     stages AS (
    SELECT export_id, worker_id, max(dataflow_id) AS dataflow_id,
           max(occurred_at) FILTER (WHERE event = 'installed') AS installed,
           max(occurred_at) FILTER (WHERE event = 'started') AS started,
           max(occurred_at) FILTER (WHERE event = 'hydrated') AS hydrated,
           max(occurred_at) FILTER (WHERE event = 'written') AS written,
           max(occurred_at) FILTER (WHERE event = 'dropped') AS dropped,
           max(occurred_at) AS latest
    FROM lifecycle GROUP BY export_id, worker_id
), violations AS (
    SELECT 'R1 at most once' AS rule, export_id
    FROM lifecycle GROUP BY export_id, worker_id, event HAVING count(*) > 1
    UNION ALL
    SELECT 'R2 one incarnation', export_id
    FROM lifecycle GROUP BY export_id HAVING min(dataflow_id) <> max(dataflow_id)
    UNION ALL
    SELECT 'R3 order', export_id FROM stages
    WHERE installed IS NULL OR started < installed OR hydrated < started OR written < hydrated
       OR dropped < latest OR (hydrated IS NOT NULL AND started IS NULL)
       OR (written IS NOT NULL AND hydrated IS NULL)
    UNION ALL
    SELECT 'R4 orphans', coalesce(s.export_id, x.export_id)
    FROM stages AS s FULL JOIN exports AS x
        ON x.export_id = s.export_id AND x.worker_id = s.worker_id AND x.dataflow_id = s.dataflow_id
    WHERE s.export_id IS NULL OR (x.export_id IS NULL) = (s.dropped IS NULL)
)
SELECT rule AS "check", 'FAILED' AS result, count(*) AS count, min(export_id) AS example
FROM violations GROUP BY rule
