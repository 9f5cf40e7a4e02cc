-- How long each object of `mz_compute_hydration_statuses` took to hydrate on each replica.
-- * replica_id: The replica's id in `mz_cluster_replicas`.
-- * object_id: The object's id.
-- * time_ns: Nanoseconds from its installation to its hydration; NULL unless it is hydrated.
SELECT replica_id,
       object_id,
       -- Past 292 years, which only a broken clock gives, nanoseconds do not fit.
       CASE WHEN micros < 9223372036854775 THEN micros * 1000 END AS time_ns
FROM (
    SELECT *, arrow_cast(hydration_time, 'Int64') AS micros
    FROM mz_internal.mz_compute_hydration_statuses
) AS timed
