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
SELECT replica, run, step, export_id, dataflow_id, name, hydrated_at, took, queued, bound
FROM hydralog_critical_path()
WHERE {is_chosen}
ORDER BY replica, run DESC, step
