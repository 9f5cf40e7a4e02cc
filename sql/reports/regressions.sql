-- Each user id's latest hydration against the median of its earlier ones; worst first.
-- * replica: The replica's name.
-- * export_id: The export's id.
-- * dataflow_id: The episode.
-- * name: The name that the host gave, if any.
-- * hydration_time: How long it took.
-- * earlier_median: The median of those that it is compared with: the latest 101 with its id and its name.
-- * earlier_episodes: How many those are.
-- * ratio: The one over the other.
-- * bound: `at least`, if it was lost before it had hydrated.
-- * compared_with: The replica that those are from, unless it is this one.
-- * operator: The operator whose time grew most since the last of those, if both were diagnosed.
-- * operator_growth: By how much, on all workers together.
SELECT replica, export_id, dataflow_id, name, hydration_time, earlier_median, earlier_episodes,
       round(extract(epoch FROM hydration_time) / nullif(extract(epoch FROM earlier_median), 0), 2)
           AS ratio,
       bound, nullif(compared_with, replica) AS compared_with, operator, operator_growth
FROM hydralog_regressions({against})
WHERE {is_chosen}
ORDER BY ratio DESC NULLS LAST, replica, export_id
