-- What is not ready, since when, on which workers, and why; oldest first.
-- * replica: The replica's name.
-- * export_id: The export's id.
-- * dataflow_id: The episode.
-- * name: The name that the host gave, if any.
-- * state: `waiting`, `hydrating`, `write_blocked`, `writing`, `lagging` or `degraded`; `silent` for workers that have said nothing of it; `lost` between two runs of a crash loop.
-- * since: When that state began.
-- * stuck_for: From then to now.
-- * workers: The workers that are in it, or are to blame for it.
-- * cause: Its causes in `hydralog.blockers`.
-- * not_ready_since: When the id stopped being ready, or the first of its failed episodes was installed.
-- * runs: Over how many runs that is.
WITH known AS (
    SELECT e.*, r.first_worker, r.workers,
           coalesce(s.health, 'lost') AS health, coalesce(s.since, e.alive_until) AS since
    FROM (SELECT DISTINCT ON (replica) * FROM hydralog.replicas WHERE {is_chosen}
          ORDER BY replica, run DESC) AS r
    JOIN hydralog.episodes AS e ON e.replica = r.replica AND e.run = r.run
    LEFT JOIN hydralog.status AS s ON s.replica = e.replica AND s.run = e.run
        AND s.export_id = e.export_id AND s.dataflow_id = e.dataflow_id
    WHERE s.health <> 'ready'
       OR (s.health IS NULL AND NOT e.superseded AND (e.fate = 'lost' OR e.cause = 'panic'))
), attempts AS (
    -- The episodes of each id since the last that was ready.
    SELECT replica, export_id, min(installed_at) AS first_installed_at, count(DISTINCT run) AS runs
    FROM (
        SELECT replica, run, export_id, installed_at,
               max(CASE WHEN stage = 'written' OR (stage = 'hydrated' AND
                             coalesce(details->>'sink', '') <> 'true') THEN 1 ELSE 0 END)
                   OVER (PARTITION BY replica, export_id ORDER BY run DESC, dataflow_id DESC)
                   AS was_ready
        FROM hydralog.history
        WHERE population = 'user' AND export_id IN (SELECT export_id FROM known)
    ) AS h
    WHERE was_ready = 0
    GROUP BY replica, export_id
), held AS (
    SELECT replica, run, export_id, dataflow_id,
           array_to_string(array_sort(array_agg(DISTINCT cause)), ',') AS cause,
           array_agg(worker_id) FILTER (WHERE worker_id IS NOT NULL) AS holders,
           array_agg(worker_id) FILTER (WHERE cause = 'worker_silent') AS silent
    FROM hydralog.blockers GROUP BY replica, run, export_id, dataflow_id
), said AS (
    SELECT v.replica, v.run, v.export_id, v.dataflow_id, v.worker_id, max(v.occurred_at) AS since,
           max(CASE v.event WHEN 'installed' THEN 1 WHEN 'started' THEN 2 WHEN 'hydrated' THEN 3
                            WHEN 'write_blocked' THEN 4 WHEN 'write_unblocked' THEN 5
                            WHEN 'written' THEN 6 ELSE 7 END) AS step
    FROM known AS o JOIN hydralog.episode_events AS v
        ON v.export_id = o.export_id AND v.dataflow_id = o.dataflow_id AND v.run = o.run
            AND v.replica = o.replica
    GROUP BY v.replica, v.run, v.export_id, v.dataflow_id, v.worker_id
), workers AS (
    -- Every worker of the run, so that one that has said nothing is listed too.
    SELECT o.replica, o.export_id, o.dataflow_id, o.name, o.worker_id, b.cause,
           CASE WHEN o.health IN ('degraded', 'lagging', 'lost') THEN o.since
                ELSE coalesce(s.since, o.installed_at) END AS since,
           CASE WHEN o.health IN ('degraded', 'lagging') THEN o.since
                ELSE o.installed_at END AS not_ready_since,
           -- For these three, the workers that are to blame; all, if none is known to be.
           CASE WHEN o.health = 'degraded' THEN
                    CASE WHEN s.step = 7 OR (
                             max(s.step) OVER (PARTITION BY o.replica, o.export_id, o.dataflow_id) < 7
                             AND coalesce(array_has(b.silent, o.worker_id), true))
                         THEN 'degraded' END
                WHEN o.health IN ('lagging', 'lost') THEN
                    CASE WHEN coalesce(array_has(b.holders, o.worker_id), true) THEN o.health END
                WHEN s.step IS NULL AND o.health <> 'writing' THEN 'silent'
                WHEN s.step = 1 THEN 'waiting'
                WHEN s.step = 2 THEN 'hydrating'
                WHEN s.step = 4 THEN 'write_blocked'
                WHEN s.step = 5 OR (s.step = 3 AND o.stage = 'hydrated' AND o.health = 'writing')
                    THEN 'writing'
           END AS state
    FROM (SELECT replica, run, export_id, dataflow_id, name, stage, installed_at, health,
                 since, unnest(range(first_worker, first_worker + workers)) AS worker_id
          FROM known) AS o
    LEFT JOIN said AS s ON s.replica = o.replica AND s.run = o.run AND s.export_id = o.export_id
        AND s.dataflow_id = o.dataflow_id AND s.worker_id = o.worker_id
    LEFT JOIN held AS b ON b.replica = o.replica AND b.run = o.run AND b.export_id = o.export_id
        AND b.dataflow_id = o.dataflow_id
)
SELECT w.replica, w.export_id, w.dataflow_id, name, state, min(since) AS since,
       now() - min(since) AS stuck_for,
       array_to_string(array_sort(array_agg(worker_id)), ',') AS workers, cause,
       coalesce(min(a.first_installed_at), min(not_ready_since)) AS not_ready_since,
       coalesce(max(a.runs), 1) AS runs
FROM workers AS w
LEFT JOIN attempts AS a ON a.replica = w.replica AND a.export_id = w.export_id
-- An export in a crash loop is stuck between two runs as well.
WHERE state <> 'lost' OR (state = 'lost' AND a.runs > 1)
GROUP BY w.replica, w.export_id, w.dataflow_id, name, state, cause
ORDER BY since, w.replica, w.dataflow_id, w.export_id, state
