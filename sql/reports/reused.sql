-- The ids that have named more than one episode; most reused first.
SELECT replica, export_id, count(*) AS episodes, count(DISTINCT run) AS runs,
       min(installed_at) AS first_installed_at, max(installed_at) AS last_installed_at,
       last_value(fate ORDER BY run, dataflow_id) AS last_fate
FROM {episodes} AS e
GROUP BY replica, export_id
HAVING count(*) > 1
ORDER BY episodes DESC, replica, export_id
