-- Every hydration of some ids.
SELECT replica, run, export_id, dataflow_id, hydrated_at, hydration_time
FROM hydralog.history
WHERE export_id IN ({ids}) AND hydrated_at IS NOT NULL
