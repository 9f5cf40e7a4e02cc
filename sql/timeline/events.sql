-- The rows of some episodes.
SELECT replica, run, export_id, dataflow_id, worker_id, event, occurred_at,
       CASE WHEN event = 'dropped' THEN details->>'cause' END AS cause
FROM {relation} AS v
WHERE {keys}
