-- One line for each replica: its exports by health, what became of the rest, and the slowest.
-- * replica: The replica's name.
-- * status: That of its newest run: `live` or `lost`.
-- * waiting: Its exports of that `health`.
-- * hydrating: The same.
-- * blocked: Those that are `writing`, and may not write.
-- * ready: Those that are `ready`.
-- * dropped: Its episodes that were dropped.
-- * lost: Those that were lost.
-- * slowest: The id that took longest to hydrate.
-- * took: How long.
-- * bound: `at least`, if it was lost before it had hydrated.
-- * writing: Its exports that are `writing`, and may write.
-- * degraded: Those that are `degraded`.
-- * lagging: Those that are `lagging`.
-- * unknown: Those whose health is `unknown`.
-- * trouble: What is wrong with its newest run as a whole.
WITH newest AS (
    SELECT DISTINCT ON (replica) * FROM hydralog.replicas WHERE {is_chosen}
    ORDER BY replica, run DESC
), known AS (
    SELECT e.replica, e.export_id, e.stage, e.fate, e.hydrated_at, s.health,
           coalesce(e.hydration_time,
                    CASE WHEN e.fate = 'lost' AND e.alive_until > e.started_at
                         THEN e.alive_until - e.started_at END) AS took
    FROM (SELECT * FROM {episodes} AS e WHERE {is_chosen}) AS e
    LEFT JOIN hydralog.status AS s ON s.replica = e.replica AND s.run = e.run
        AND s.export_id = e.export_id AND s.dataflow_id = e.dataflow_id
)
SELECT coalesce(e.replica, r.replica) AS replica,
       coalesce(max(r.status), 'lost') AS status,
       count(*) FILTER (WHERE health = 'waiting') AS waiting,
       count(*) FILTER (WHERE health = 'hydrating') AS hydrating,
       count(*) FILTER (WHERE health = 'writing' AND stage = 'write_blocked') AS blocked,
       count(*) FILTER (WHERE health = 'ready') AS ready,
       count(*) FILTER (WHERE fate = 'dropped') AS dropped,
       count(*) FILTER (WHERE fate = 'lost') AS lost,
       first_value(export_id ORDER BY took DESC) FILTER (WHERE took IS NOT NULL) AS slowest,
       max(took) AS took,
       CASE WHEN first_value(hydrated_at IS NULL ORDER BY took DESC) FILTER (WHERE took IS NOT NULL)
            THEN 'at least' END AS bound,
       count(*) FILTER (WHERE health = 'writing' AND stage <> 'write_blocked') AS writing,
       count(*) FILTER (WHERE health = 'degraded') AS degraded,
       count(*) FILTER (WHERE health = 'lagging') AS lagging,
       count(*) FILTER (WHERE health = 'unknown') AS unknown,
       max(r.trouble) AS trouble
FROM known AS e
FULL JOIN newest AS r ON r.replica = e.replica
GROUP BY 1
ORDER BY 1
