-- What became of each episode that has ended or lost a worker; those that never hydrated first.
-- * replica: The replica's name.
-- * export_id: The export's id.
-- * dataflow_id: The episode.
-- * name: The name that the host gave, if any.
-- * fate: `dropped` or `lost`; `live` if some workers still have it.
-- * stage: How far it came.
-- * superseded: Whether a newer episode took its id.
-- * cause: Why it ended.
-- * installed_at: When it was installed.
-- * lifetime: From then to its end, or to its last sign of life.
-- * bound: `at least`, if it was lost.
-- * panic: The message and the place of the first panic.
SELECT e.replica, e.export_id, e.dataflow_id, e.name, e.fate, e.stage, e.superseded,
       coalesce(e.cause, c.cause) AS cause, e.installed_at,
       coalesce(e.alive_until, e.dropped_at) - e.installed_at AS lifetime,
       CASE WHEN e.fate = 'lost' AND e.alive_until IS NOT NULL THEN 'at least' END AS bound,
       c.panic
FROM (SELECT * FROM {episodes} AS e WHERE {is_chosen}) AS e
LEFT JOIN (
    -- One panic can cause others, so the first is shown.
    SELECT replica, run, export_id, dataflow_id, min(details->>'cause') AS cause,
           first_value(concat_ws(' at ', details->>'message', details->>'location')
                       ORDER BY occurred_at)
               FILTER (WHERE details->>'cause' = 'panic'
                         AND coalesce(details->>'message', details->>'location') IS NOT NULL)
               AS panic
    FROM {events} AS v
    WHERE event = 'dropped' AND strpos(details, '"cause"') > 0
    GROUP BY replica, run, export_id, dataflow_id
) AS c ON c.replica = e.replica AND c.run = e.run AND c.export_id = e.export_id
    AND c.dataflow_id = e.dataflow_id
LEFT JOIN hydralog.status AS s ON s.replica = e.replica AND s.run = e.run
    AND s.export_id = e.export_id AND s.dataflow_id = e.dataflow_id
WHERE e.fate <> 'live' OR s.health = 'degraded'
ORDER BY e.hydrated_at IS NULL DESC, e.population DESC, e.installed_at DESC, e.replica, e.export_id
