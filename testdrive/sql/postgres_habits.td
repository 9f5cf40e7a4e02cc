# SQL answers as PostgreSQL does. This script passes unchanged against PostgreSQL itself.

$ set-max-tries max-tries=1
$ set spans
(SELECT b::timestamptz - '2026-03-01 00:00:00+00'::timestamptz AS d
 FROM (VALUES ('2026-03-04 01:00:00+00'), ('2026-03-01 20:00:00+00'), ('2026-03-01 10:00:00.5+00')) AS v (b)) AS spans

> SELECT d, d > '1 day'::interval, d > '24 hours', d BETWEEN interval '11 hours' AND interval '1 day' FROM ${spans}
"3 days 01:00:00" true true false
20:00:00 false false true
10:00:00.5 false false false

> SELECT min(d), max(d), sum(d), avg(d), percentile_cont(0.5) WITHIN GROUP (ORDER BY d) FROM ${spans}
10:00:00.5 "3 days 01:00:00" "3 days 31:00:00.5" "1 day 10:20:00.166667" 20:00:00

> SELECT sum(d) > interval '4 days', extract(epoch FROM max(d))::bigint, extract(hour FROM max(d))::int FROM ${spans}
true 262800 1

> SELECT (d * 2)::text, d / 2, d + interval '1 day', 'took ' || d FROM ${spans} ORDER BY d DESC LIMIT 1
"6 days 02:00:00" "1 day 12:30:00" "4 days 01:00:00" "took 3 days 01:00:00"

> SELECT max(i), min(i) FROM (VALUES (interval '1 day'), (interval '36 hours'), (interval '-1 mon')) AS v (i)
36:00:00 "-1 months"

> SELECT i FROM (VALUES (interval '1 day'), (interval '36 hours')) AS v (i) ORDER BY i DESC LIMIT 1
36:00:00

> SELECT interval '1 day' = interval '24 hours', '1 day 02:00:00'::interval, '1.5h'::interval, interval '5' minute
true "1 day 02:00:00" 01:30:00 00:05:00

> SELECT '2026-03-01 10:00:00.25+01'::timestamptz::text, timestamptz '2026-03-01 09:00:00Z' + '1 day'
"2026-03-01 09:00:00.25+00" "2026-03-02 09:00:00 UTC"

> SELECT -d, extract(second FROM '2026-03-01 09:00:07.25+00'::timestamptz)::float8, 2 ^ 3 FROM ${spans} ORDER BY d LIMIT 1
-10:00:00.5 7.25 8

> SELECT 1, 1, count(*), count(*), 'a' AS x, 'b' AS x
\?column? ?column? count count x x
---
1 1 1 1 a b

> SELECT j->'b', j->'b'->>0, j->>'a', j->>'none' IS NULL, j ? 'a', j @> '{"a": "x"}', j #>> '{b,1}', j::text
  FROM (SELECT '{"b":[1,true],"a":"x"}'::jsonb AS j) AS v
[1,true] 1 x true true true true "{\"a\": \"x\", \"b\": [1, true]}"

> SELECT * FROM (VALUES (1), (1), (1), (2)) AS l (a) EXCEPT ALL SELECT * FROM (VALUES (1), (2)) AS r (a)
1
1

> SELECT * FROM (VALUES (1), (1), (1), (2)) AS l (a) INTERSECT ALL SELECT * FROM (VALUES (1), (1)) AS r (a)
1
1

> SELECT generate_series(1, 2)
1
2

> SELECT sum(n), string_agg(n::text, '' ORDER BY n), 2.5::float8::int FROM generate_series(1, 3) AS n
6 123 2

! SELECT 9223372036854775807 + n FROM generate_series(1, 2) AS n
exact:bigint out of range

! SELECT 1 / (n - 1) FROM generate_series(1, 2) AS n
exact:division by zero

! SELECT 'soon'::interval
exact:invalid input syntax for type interval: "soon"

# Patterns that vary by row, or have a count, go through a guard.
> SELECT n, t LIKE p, t NOT LIKE p, t ILIKE p, t NOT ILIKE p, t ~ r, t !~ r, t ~* r, t !~* r
  FROM (VALUES (1, 'ab', 'a%', '^a'), (2, 'Ab', 'a%', '^a'), (3, 'b', 'a%', '^a'), (4, 'a', NULL, NULL))
  AS v (n, t, p, r)
1 true false true false true false true false
2 false true true false false true true false
3 false true false true false true false true
4 <null> <null> <null> <null> <null> <null> <null> <null>

> SELECT n::text ~ '^1{2}$', count(*) FILTER (WHERE regexp_like(n::text, '1{1}')), 'aa' ~ 'a{2}'
  FROM generate_series(1, 12) AS n GROUP BY n::text ~ '^1{2}$'
false 3 true
true 1 true
