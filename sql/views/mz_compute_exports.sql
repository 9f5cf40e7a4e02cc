-- The exports that some worker has installed and not dropped.
-- * export_id: The export's id, which may be reused.
-- * dataflow_id: Which incarnation of the id; larger is newer.
SELECT DISTINCT export_id, dataflow_id
FROM mz_introspection.mz_compute_exports_per_worker
