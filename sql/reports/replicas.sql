-- Each run of each replica, from its first install to the last hydration of a user export.
SELECT coalesce(e.replica, r.replica) AS replica,
       coalesce(e.run, r.run) AS run,
       coalesce(max(r.status), 'lost') AS status,
       max(r.workers) AS workers,
       count(e.export_id) AS episodes,
       count(e.export_id) - count(e.hydrated_at) AS unhydrated,
       min(e.installed_at) AS first_installed_at,
       max(e.hydrated_at) AS last_hydrated_at,
       max(e.hydrated_at) - min(e.installed_at) AS took
FROM (SELECT * FROM hydralog.history WHERE population = 'user') AS e
FULL JOIN hydralog.replicas AS r ON r.replica = e.replica AND r.run = e.run
GROUP BY 1, 2
ORDER BY 1, 2
