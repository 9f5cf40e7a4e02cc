-- One page of the episodes that pass a filter.
SELECT *, now() AS now FROM ({judged}) AS e
WHERE {is_chosen} AND {has_health}
ORDER BY {order}, installed_at, replica, run, dataflow_id, export_id
LIMIT {limit} OFFSET {offset}
