-- The rows of every episode known. Those of an episode that is in both relations come twice.
(
    SELECT * FROM hydralog.history_events
    UNION ALL
    SELECT * FROM hydralog.episode_events
)
