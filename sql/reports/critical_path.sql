-- The chain of dependencies that decided when each run's last export hydrated; newest run first.
-- * replica: The replica's name.
-- * run: Which start of it.
-- * step: 1 for the first link; the last is the user export that hydrated last.
-- * export_id: The export's id.
-- * dataflow_id: The episode.
-- * name: The name that the host gave, if any.
-- * hydrated_at: When it hydrated.
-- * took: To then from the hydration of the link before, or for the first from its installation.
-- * queued: How much of that passed before it was started, if any.
-- * bound: `at least`, if it has not hydrated.
WITH RECURSIVE exports AS (
    SELECT *, row_number() OVER (PARTITION BY replica, run
                                 ORDER BY done_at, dataflow_id, export_id)::bigint AS place
    FROM (
        SELECT replica, run, export_id, dataflow_id, name, installed_at, started_at, hydrated_at,
               coalesce(hydrated_at, CASE WHEN fate = 'live' THEN now() END, alive_until) AS done_at
        FROM hydralog.history
        WHERE population = 'user' AND {is_chosen}
          AND (hydrated_at IS NOT NULL OR cause = 'panic' OR (fate <> 'dropped' AND NOT superseded))
    ) AS h
    WHERE done_at IS NOT NULL
), links AS (
    -- Each export's link is to the last to hydrate of those that it had to wait for. A link leads
    -- to an earlier place, so a circle of dependencies ends too.
    SELECT e.replica, e.run, e.place, coalesce(max(o.place), 0) AS link
    FROM exports AS e
    LEFT JOIN hydralog.dependencies AS d ON d.replica = e.replica AND d.run = e.run
        AND d.export_id = e.export_id AND d.dataflow_id = e.dataflow_id
    LEFT JOIN exports AS o ON o.replica = d.replica AND o.run = d.run
        AND o.export_id = d.on_export_id AND o.dataflow_id = d.on_dataflow_id
        AND o.place < e.place AND o.done_at >= e.installed_at
    GROUP BY e.replica, e.run, e.place
), path AS (
    -- The links travel in an array, so that history is not read again at each step.
    SELECT replica, run, max(place) AS place, array_agg(link ORDER BY place) AS links
    FROM links GROUP BY replica, run
    UNION ALL
    SELECT replica, run, links[place], links FROM path WHERE links[place] > 0
), chain AS (
    SELECT e.*, row_number() OVER w AS step,
           greatest(e.installed_at, lag(e.done_at) OVER w) AS began_at
    FROM path AS p
    JOIN exports AS e ON e.replica = p.replica AND e.run = p.run AND e.place = p.place
    WINDOW w AS (PARTITION BY e.replica, e.run ORDER BY e.place)
)
SELECT replica, run, step, export_id, dataflow_id, name, hydrated_at, done_at - began_at AS took,
       CASE WHEN started_at IS NULL THEN done_at - began_at
            WHEN started_at > began_at THEN started_at - began_at END AS queued,
       CASE WHEN hydrated_at IS NULL THEN 'at least' END AS bound
FROM chain
ORDER BY replica, run DESC, step
