# What DataFusion would answer otherwise than PostgreSQL is refused.

$ set t="(VALUES (1), (2), (NULL)) t (a)"
$ set u="(VALUES (1, 7), (NULL, 8)) u (b, c)"

! SELECT 'u1' SIMILAR TO 'u[0-9]%'
contains:SIMILAR TO is not supported

! SELECT a FROM ${t} WHERE EXISTS (SELECT count(*) FROM ${u} WHERE b = a)
contains:this subquery is not supported

! SELECT * FROM hydralog.episodes TABLESAMPLE BERNOULLI (0)
contains:TABLESAMPLE is not supported

! WITH x AS (SELECT random() AS v) SELECT l.v = r.v FROM x AS l, x AS r
contains:random() twice
