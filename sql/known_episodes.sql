-- Every episode known: the history, and the transient ones that are too routine for it.
(
    SELECT replica, run, export_id, dataflow_id, name, population, stage, fate, superseded,
           installed_at, started_at, hydrated_at, written_at, dropped_at, queue_time,
           hydration_time, details, alive_until, cause
    FROM hydralog.history
    UNION ALL
    SELECT replica, run, export_id, dataflow_id, name, population, stage, fate, superseded,
           installed_at, started_at, hydrated_at, written_at, dropped_at, queue_time,
           hydration_time, details, alive_until, cause
    FROM hydralog.episodes
    WHERE population = 'transient'
      AND coalesce(hydration_time <= (SELECT value FROM hydralog.settings
                                      WHERE name = 'compute_lifecycle_slow_threshold')::interval,
                   fate = 'live')
)
