# What cannot be maintained is refused by name, and an evaluation error is the reader's.

$ set-max-tries max-tries=1

> CREATE TABLE t (a int)
> INSERT INTO t VALUES (1), (2), (2)

! CREATE VIEW v AS SELECT t.a FROM t LEFT JOIN t AS u ON t.a = u.a
contains:LEFT JOIN

! CREATE VIEW v AS SELECT a FROM t LIMIT 1
contains:LIMIT

! CREATE VIEW v AS SELECT now()
contains:the function now

! CREATE VIEW v AS SELECT stddev(a) FROM t
contains:the aggregate stddev

! CREATE VIEW v AS SELECT * FROM hydralog.episodes
contains:reading hydralog.episodes

> CREATE MATERIALIZED VIEW v AS SELECT 10 / (a - 1) AS q FROM t
! SELECT * FROM v
exact:division by zero
> DELETE FROM t WHERE a = 1
> SELECT * FROM v
10
10

! SELECT a * 2147483647 FROM t
exact:integer out of range

# A one-off query may use all of SQL, and mix objects with system relations.
> SELECT o.type, t.a, (SELECT count(*) FROM v) FROM mz_objects AS o LEFT JOIN t ON o.name = 't'
  ORDER BY 1 LIMIT 2
materialized-view <null> 2
table 2 2

> BEGIN
> INSERT INTO t VALUES (5)
> ROLLBACK
> BEGIN
> INSERT INTO t VALUES (6)
> COMMIT
> SELECT max(a), count(*) FROM t
6 3

! CREATE CLUSTER big SIZE 'scale=100,workers=100'
contains:a replica may have 64 workers

> CREATE CLUSTER two REPLICAS (a (SIZE 'scale=1,workers=1'), b (SIZE 'scale=2,workers=1'))
> SET cluster = two
! SELECT * FROM mz_compute_exports
contains:there are several: two.a, two.b
> DROP CLUSTER REPLICA two.a
> SELECT * FROM mz_compute_exports
