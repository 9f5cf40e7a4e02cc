-- The ids that have named more than one episode; most reused first.
-- * replica: The replica's name.
-- * export_id: The export's id.
-- * episodes: How many it has named.
-- * runs: In how many runs.
-- * first_installed_at: When the first was installed.
-- * last_installed_at: When the last was.
-- * last_fate: The fate of the last.
SELECT replica, export_id, count(*) AS episodes, count(DISTINCT run) AS runs,
       min(installed_at) AS first_installed_at, max(installed_at) AS last_installed_at,
       last_value(fate ORDER BY run, dataflow_id) AS last_fate
FROM {episodes} AS e
WHERE {is_chosen}
GROUP BY replica, export_id
HAVING count(*) > 1
ORDER BY episodes DESC, replica, export_id
