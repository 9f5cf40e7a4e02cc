-- How long each episode queued, computed and took to write, or had when it was lost; slowest first.
-- * replica: The replica's name.
-- * export_id: The export's id.
-- * dataflow_id: The episode.
-- * name: The name that the host gave, if any.
-- * fate: `live`, `dropped` or `lost`.
-- * queue_time: From installed to started.
-- * hydration_time: From started to hydrated, or to its last sign of life.
-- * write_time: From hydrated to written.
-- * bound: `at least`, if it was lost before it had hydrated.
SELECT replica, export_id, dataflow_id, name, fate, queue_time,
       coalesce(hydration_time, alive_until - started_at) AS hydration_time,
       written_at - hydrated_at AS write_time,
       CASE WHEN hydrated_at IS NULL THEN 'at least' END AS bound
FROM {episodes} AS e
WHERE {is_chosen} AND (hydrated_at IS NOT NULL OR (fate = 'lost' AND alive_until > started_at))
ORDER BY 7 DESC, replica, run, dataflow_id, export_id
