# A real join blows up after its view has hydrated, and the view stays ready.

> CREATE CLUSTER c SIZE 'scale=1,workers=2'
> SET cluster = c

> CREATE TABLE orders (region int, id int)
> CREATE TABLE offers (region int, id int)
> CREATE MATERIALIZED VIEW pairs AS
  SELECT count(*) FROM orders, offers WHERE orders.region = offers.region AND orders.id <= offers.id

> SELECT * FROM pairs
0

> SELECT health, (SELECT count(*) FROM findings) FROM status WHERE name LIKE '%pairs'
ready 0

> INSERT INTO orders SELECT 1, n FROM generate_series(1, 250) AS n
> INSERT INTO offers SELECT 1, n FROM generate_series(1, 250) AS n

> SELECT health, kind, operator FROM status JOIN findings USING (export_id) WHERE kind = 'amplifying'
ready amplifying Join

> SELECT sum(records_in), sum(records_out) FROM activity WHERE operator = 'Join'
500 62500

> SELECT sum(records) FROM channels WHERE to_operator = 'Join'
500
