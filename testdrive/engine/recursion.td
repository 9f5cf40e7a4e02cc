# Reachability is maintained as edges come and go.

$ set-max-tries max-tries=1

> CREATE CLUSTER c SIZE 'scale=1,workers=2'
> SET cluster = c

> CREATE TABLE edges (src int, dst int)
> INSERT INTO edges VALUES (1, 2), (2, 3), (3, 1), (7, 8)

> CREATE MATERIALIZED VIEW reached AS
  WITH MUTUALLY RECURSIVE r (node int) AS (
    SELECT 1 UNION SELECT dst FROM edges, r WHERE src = node
  ) SELECT * FROM r

> SELECT * FROM reached
1
2
3

> INSERT INTO edges VALUES (2, 7)
> DELETE FROM edges WHERE dst = 3
> SELECT * FROM reached
1
2
7
8
