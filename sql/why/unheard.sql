-- The workers of their runs that have said nothing of some episodes.
SELECT replica, run, export_id, dataflow_id, worker_id
FROM (
    SELECT v.*, unnest(range(r.first_worker, r.first_worker + r.workers)) AS worker_id
    FROM (SELECT replica, run, export_id, dataflow_id FROM hydralog.episodes WHERE {keys}) AS v
    JOIN hydralog.replicas AS r ON r.replica = v.replica AND r.run = v.run
) AS expected
EXCEPT
SELECT replica, run, export_id, dataflow_id, worker_id FROM hydralog.episode_events WHERE {keys}
ORDER BY worker_id
