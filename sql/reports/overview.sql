-- One line for each replica: its exports by stage, what became of the rest, and the slowest.
WITH newest AS (SELECT DISTINCT ON (replica) * FROM hydralog.replicas ORDER BY replica, run DESC)
SELECT coalesce(e.replica, r.replica) AS replica,
       coalesce(max(r.status), 'lost') AS status,
       count(*) FILTER (WHERE fate = 'live' AND NOT superseded AND stage = 'installed') AS waiting,
       count(*) FILTER (WHERE fate = 'live' AND NOT superseded AND stage = 'started') AS hydrating,
       count(*) FILTER (WHERE fate = 'live' AND NOT superseded AND stage = 'write_blocked')
           AS blocked,
       count(*) FILTER (WHERE fate = 'live' AND NOT superseded
                          AND stage IN ('hydrated', 'write_unblocked', 'written')) AS ready,
       count(*) FILTER (WHERE fate = 'dropped') AS dropped,
       count(*) FILTER (WHERE fate = 'lost') AS lost,
       first_value(export_id ORDER BY hydration_time DESC) FILTER (WHERE hydration_time IS NOT NULL)
           AS slowest,
       max(hydration_time) AS took
FROM {episodes} AS e
FULL JOIN newest AS r ON r.replica = e.replica
GROUP BY 1
ORDER BY 1
