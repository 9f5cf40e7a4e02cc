-- For the live exports with some ids: how long they usually take, and their oldest blocker.
SELECT DISTINCT ON (s.replica, s.export_id)
       s.replica, s.export_id, s.health, s.expected_hydration_time,
       b.cause, b.operator, b.worker_id, b.explanation
FROM hydralog.status AS s
LEFT JOIN (SELECT * FROM hydralog.blockers WHERE export_id IN ({ids})) AS b
    ON b.replica = s.replica AND b.run = s.run AND b.export_id = s.export_id
    AND b.dataflow_id = s.dataflow_id
WHERE s.export_id IN ({ids})
ORDER BY s.replica, s.export_id, b.cause IN ('worker_silent', 'worker_gone') DESC, b.since,
         b.worker_id
