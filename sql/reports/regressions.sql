-- Each user id's latest hydration against the median of its earlier ones; worst first.
-- * replica: The replica's name.
-- * export_id: The export's id.
-- * dataflow_id: The episode.
-- * name: The name that the host gave, if any.
-- * hydration_time: How long it took.
-- * earlier_median: The median of those that it is compared with.
-- * earlier_episodes: How many those are.
-- * ratio: The one over the other.
-- * bound: `at least`, if it was lost before it had hydrated.
-- * compared_with: The replica that those are from, unless it is this one.
-- * operator: The operator whose time grew most since the last of those, if both were diagnosed.
-- * operator_growth: By how much, on all workers together.
WITH attempts AS (
    SELECT replica, run, export_id, dataflow_id, name, hydrated_at IS NULL AS is_lost,
           coalesce(hydration_time, alive_until - started_at) AS hydration_time,
           row_number() OVER (PARTITION BY replica, export_id
                              ORDER BY run DESC, dataflow_id DESC) AS age,
           row_number() OVER (PARTITION BY replica, export_id, hydrated_at IS NULL
                              ORDER BY run DESC, dataflow_id DESC) AS age_in_kind,
           count(hydrated_at) OVER (PARTITION BY replica, export_id) AS hydrations
    FROM hydralog.history
    WHERE population = 'user'
      AND (hydrated_at IS NOT NULL OR (fate = 'lost' AND alive_until > started_at))
), latest AS (
    -- With no earlier hydration of its own, it is compared with the replica that was fastest.
    SELECT *, coalesce({against},
                       CASE WHEN hydrations > CASE WHEN is_lost THEN 0 ELSE 1 END THEN replica END,
                       first_value(replica) OVER (PARTITION BY export_id
                                                  ORDER BY is_lost, hydration_time, replica))
                  AS compared_with
    FROM attempts
    WHERE age_in_kind = 1 AND (age = 1 OR NOT is_lost)
), compared AS (
    SELECT h.replica, h.run, h.export_id, h.dataflow_id, h.name, h.hydration_time, h.is_lost,
           h.compared_with, count(*) AS episodes,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY e.hydration_time) AS median,
           first_value(e.run ORDER BY e.age) AS other_run,
           first_value(e.dataflow_id ORDER BY e.age) AS other_dataflow_id
    FROM (SELECT * FROM latest WHERE {is_chosen}) AS h
    JOIN attempts AS e ON e.replica = h.compared_with AND e.export_id = h.export_id
    WHERE NOT e.is_lost AND (e.replica <> h.replica OR ({against} IS NULL AND e.age > h.age))
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
), sides AS (
    -- The episode, and the last of those that it is compared with.
    SELECT c.replica, c.export_id, c.dataflow_id, name, hydration_time, is_lost, compared_with,
           episodes, median, is_own,
           CASE WHEN is_own THEN c.replica ELSE compared_with END AS side_replica,
           CASE WHEN is_own THEN run ELSE other_run END AS side_run,
           CASE WHEN is_own THEN c.dataflow_id ELSE other_dataflow_id END AS side_dataflow_id
    FROM compared AS c CROSS JOIN (VALUES (true), (false)) AS v (is_own)
    -- An attempt that was lost says something only if it had already taken longer than usual.
    WHERE NOT is_lost OR hydration_time > median
), operators AS (
    SELECT s.replica, s.export_id, s.dataflow_id, name, hydration_time, is_lost, compared_with,
           episodes, median, o.operator,
           -- An address starts with the dataflow, which differs from one episode to the next.
           substr(o.address, strpos(o.address, ',')) AS place,
           max(o.address) FILTER (WHERE is_own) AS address,
           sum(o.busy_time) FILTER (WHERE is_own) AS busy,
           sum(o.busy_time) FILTER (WHERE NOT is_own) AS was_busy
    FROM sides AS s
    LEFT JOIN hydralog.operators AS o ON o.replica = side_replica AND o.run = side_run
        AND o.export_id = s.export_id AND o.dataflow_id = side_dataflow_id
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
), grown AS (
    SELECT *, CASE WHEN count(was_busy) OVER (PARTITION BY replica, export_id, dataflow_id, is_lost) > 0
                    AND coalesce(busy > was_busy, true)
                   THEN coalesce(busy - was_busy, busy) END AS growth
    FROM operators
)
SELECT replica, export_id, dataflow_id, name, hydration_time,
       median AS earlier_median, episodes AS earlier_episodes,
       round(extract(epoch FROM hydration_time) / nullif(extract(epoch FROM median), 0), 2) AS ratio,
       CASE WHEN is_lost THEN 'at least' END AS bound,
       nullif(compared_with, replica) AS compared_with,
       first_value(concat_ws(' ', operator, address) ORDER BY growth DESC)
           FILTER (WHERE growth IS NOT NULL) AS operator,
       max(growth) AS operator_growth
FROM grown
GROUP BY replica, export_id, dataflow_id, name, hydration_time, median, episodes, is_lost,
         grown.compared_with
ORDER BY ratio DESC NULLS LAST, replica, export_id
