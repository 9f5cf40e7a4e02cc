-- Every episode known: the history, and the transient ones that are too routine for it.
(
    SELECT * FROM hydralog.history
    UNION ALL
    SELECT * FROM hydralog.episodes
    WHERE population = 'transient'
      AND coalesce(hydration_time <= current_setting('compute_lifecycle_slow_threshold')::interval,
                   fate = 'live')
)
