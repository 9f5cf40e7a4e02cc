# An index that nothing runs is not hydrated, so a deploy that waits for all of them must see it.

> CREATE CLUSTER idle (SIZE '1', REPLICATION FACTOR 0)
> CREATE TABLE t (a int)
> CREATE INDEX by_a IN CLUSTER idle ON t (a)

> SELECT replica_id, hydrated FROM mz_internal.mz_hydration_statuses
<null> false

> SELECT count(*) FROM mz_internal.mz_compute_hydration_statuses
0

> ALTER CLUSTER idle SET (REPLICATION FACTOR 1)

> SELECT replica_id IS NOT NULL, hydrated FROM mz_internal.mz_hydration_statuses
true true

# As in Materialize, this time includes the wait before the start.
> SELECT s.hydration_time = e.queue_time + e.hydration_time, e.queue_time > '0s'
  FROM mz_internal.mz_compute_hydration_statuses AS s JOIN episodes AS e ON e.export_id = s.object_id
true true
