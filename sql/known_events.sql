-- The rows of every episode known. Those of an episode that is in both relations come twice.
(
    SELECT replica, run, export_id, worker_id, dataflow_id, event, occurred_at, reason, details
    FROM hydralog.history_events
    UNION ALL
    SELECT replica, run, export_id, worker_id, dataflow_id, event, occurred_at, reason, details
    FROM hydralog.episode_events
)
