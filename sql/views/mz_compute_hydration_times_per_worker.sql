-- The times of each live export on each worker. A frontier is global, so one slow worker delays
-- `hydrated_at` on all of them: these times do not measure skew.
-- * export_id: The export's id.
-- * worker_id: The worker's index in its replica.
-- * time_ns: Nanoseconds from `installed_at` to `hydrated_at`.
-- * installed_at: When the worker installed it.
-- * started_at: When the worker started it.
-- * hydrated_at: When the worker saw its frontier pass its as-of.
SELECT export_id,
       worker_id,
       -- Past 292 years, which only a broken clock gives, nanoseconds do not fit.
       CASE WHEN micros < 9223372036854775 THEN micros * 1000 END AS time_ns,
       installed_at,
       started_at,
       hydrated_at
FROM (
    SELECT *, arrow_cast(hydrated_at - installed_at, 'Int64') AS micros
    FROM (
        SELECT export_id,
               worker_id,
               max(occurred_at) FILTER (WHERE event = 'installed') AS installed_at,
               max(occurred_at) FILTER (WHERE event = 'started') AS started_at,
               max(occurred_at) FILTER (WHERE event = 'hydrated') AS hydrated_at
        FROM mz_introspection.mz_compute_lifecycle_events_per_worker
        GROUP BY export_id, worker_id
        HAVING count(*) FILTER (WHERE event = 'dropped') = 0
    ) AS stages
) AS timed
