-- What is not ready, since when, on which workers, and why; oldest first.
-- * replica: The replica's name.
-- * export_id: The export's id; NULL if the row is about its run as a whole.
-- * dataflow_id: The episode, if it has one.
-- * name: The name that the host gave, if any.
-- * state: `waiting`, `hydrating`, `write_blocked`, `writing`, `lagging`, `degraded` or `unknown`; `held` if it is `ready` but stalled; `silent` for workers that have said nothing of it; `lost` or `panicked` if it has ended so, and has no successor; or a `trouble` of `hydralog.replicas`.
-- * since: When that state began.
-- * stuck_for: From then to now.
-- * workers: The workers that are in it, or are to blame for it.
-- * cause: Its causes in `hydralog.blockers`.
-- * not_ready_since: When the id stopped being ready, or the first of its failed episodes was installed.
-- * runs: Over how many runs that is.
SELECT replica, export_id, dataflow_id, name, state, since, now() - since AS stuck_for, workers,
       cause, not_ready_since, runs
FROM hydralog_stuck()
WHERE {is_chosen}
ORDER BY since, replica, dataflow_id, export_id, state
