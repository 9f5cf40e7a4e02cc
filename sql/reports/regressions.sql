-- Each user id's latest hydration against the median of its earlier ones; worst first.
WITH hydrated AS (
    SELECT *, row_number()
        OVER (PARTITION BY replica, export_id ORDER BY run DESC, dataflow_id DESC) AS age
    FROM hydralog.history
    WHERE population = 'user' AND hydrated_at IS NOT NULL
), earlier AS (
    SELECT replica, export_id, count(*) AS episodes,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY hydration_time) AS median
    FROM hydrated WHERE age > 1 GROUP BY replica, export_id
)
SELECT h.replica, h.export_id, h.dataflow_id, h.name, h.hydration_time,
       e.median AS earlier_median, e.episodes AS earlier_episodes,
       round(extract(epoch FROM h.hydration_time) / nullif(extract(epoch FROM e.median), 0), 2)
           AS ratio
FROM hydrated AS h JOIN earlier AS e ON e.replica = h.replica AND e.export_id = h.export_id
WHERE h.age = 1
ORDER BY ratio DESC NULLS LAST, h.replica, h.export_id
