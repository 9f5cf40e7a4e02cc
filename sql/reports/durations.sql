-- How long each hydrated episode queued, computed and took to write; slowest first.
SELECT replica, export_id, dataflow_id, name, fate, queue_time, hydration_time,
       written_at - hydrated_at AS write_time
FROM {episodes} AS e
WHERE hydrated_at IS NOT NULL
ORDER BY hydration_time DESC, replica, run, dataflow_id, export_id
