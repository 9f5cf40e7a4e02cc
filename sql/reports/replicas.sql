-- Each run of each replica, from its first install to the last hydration of a user export.
-- * replica: The replica's name.
-- * run: Which start of it.
-- * status: `live` or `lost`.
-- * workers: How many it has.
-- * episodes: Its user episodes.
-- * unhydrated: Those that have not hydrated.
-- * first_installed_at: When the first was installed.
-- * last_hydrated_at: When the last hydrated.
-- * took: From the one to the other, if all got there.
-- * at_least: Otherwise, for how long it has tried.
-- * ended_by: `exit`, `silence` or `successor`.
-- * clock_offset: How far its clock is from the server's.
WITH runs AS (
    SELECT replica, run, count(*) AS episodes, count(*) - count(hydrated_at) AS unhydrated,
           min(installed_at) AS first_installed_at, max(hydrated_at) AS last_hydrated_at,
           max(coalesce(alive_until, dropped_at)) FILTER (WHERE hydrated_at IS NULL) AS tried_until,
           -- An export that was given up while others went on to hydrate is no sign of that.
           bool_or(hydrated_at IS NULL AND fate <> 'dropped' AND NOT superseded) AS is_unfinished,
           bool_or(hydrated_at IS NULL AND fate = 'live' AND NOT superseded) AS is_trying,
           max(cause) FILTER (WHERE fate = 'lost' AND NOT superseded AND cause <> 'panic') AS lost_by
    FROM hydralog.history
    WHERE population = 'user' AND {is_chosen}
    GROUP BY replica, run
), judged AS (
    SELECT *, NOT is_unfinished AND coalesce(tried_until <= last_hydrated_at, tried_until IS NULL)
                  AS is_finished
    FROM runs
)
SELECT coalesce(e.replica, r.replica) AS replica,
       coalesce(e.run, r.run) AS run,
       coalesce(r.status, 'lost') AS status,
       r.workers,
       coalesce(e.episodes, 0) AS episodes,
       coalesce(e.unhydrated, 0) AS unhydrated,
       e.first_installed_at,
       e.last_hydrated_at,
       CASE WHEN e.is_finished THEN e.last_hydrated_at - e.first_installed_at END AS took,
       CASE WHEN e.is_trying THEN greatest(now(), e.first_installed_at)
            WHEN NOT e.is_finished THEN greatest(e.tried_until, e.last_hydrated_at)
       END - e.first_installed_at AS at_least,
       CASE WHEN r.run IS NULL THEN e.lost_by ELSE r.ended_by END AS ended_by,
       r.clock_offset
FROM judged AS e
FULL JOIN (SELECT * FROM hydralog.replicas WHERE {is_chosen}) AS r
    ON r.replica = e.replica AND r.run = e.run
ORDER BY 1, 2
