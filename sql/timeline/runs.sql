-- When some runs installed their first export that is still known, and which workers they have.
SELECT e.replica, e.run, e.began_at, r.first_worker, r.workers
FROM (SELECT replica, run, min(installed_at) AS began_at FROM {episodes} AS e
      WHERE {is_chosen} GROUP BY replica, run) AS e
LEFT JOIN hydralog.replicas AS r ON r.replica = e.replica AND r.run = e.run
