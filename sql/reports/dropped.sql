-- What became of each episode that has ended, and at which stage; those that never hydrated first.
SELECT e.replica, e.export_id, e.dataflow_id, e.name, e.fate, e.stage, e.superseded, c.cause,
       e.installed_at, e.dropped_at - e.installed_at AS lifetime
FROM {episodes} AS e
LEFT JOIN (
    SELECT replica, run, export_id, dataflow_id, min(details->>'cause') AS cause
    FROM {events} AS v
    WHERE event = 'dropped' AND strpos(details, '"cause"') > 0
    GROUP BY replica, run, export_id, dataflow_id
) AS c ON c.replica = e.replica AND c.run = e.run AND c.export_id = e.export_id
    AND c.dataflow_id = e.dataflow_id
WHERE e.fate <> 'live'
ORDER BY e.hydrated_at IS NULL DESC, e.population DESC, e.installed_at DESC, e.replica, e.export_id
