-- The operators of some episodes, costliest first, with `worker:microseconds` for each worker.
SELECT replica, run, export_id, dataflow_id, operator, address, sum(busy_time) AS busy,
       string_agg(concat(worker_id, ':', busy_time::bigint), ' ') AS workers
FROM hydralog.operators
WHERE {keys}
GROUP BY replica, run, export_id, dataflow_id, operator, address
ORDER BY busy DESC, address
