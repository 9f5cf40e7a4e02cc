# How each type of value is spelled. This script passes unchanged against PostgreSQL itself.

$ set-max-tries max-tries=1

> SELECT NULL, '', 'a b', true, false, 1::smallint, -2::int, 3::bigint
<null> "" "a b" true false 1 -2 3

> SELECT 1.50::numeric(5, 2), '100000000000000000000'::numeric, 0.1::real, 1e20::float8, 'NaN'::float8, '-Infinity'::float8
1.50 100000000000000000000 0.1 100000000000000000000 NaN -inf

> SELECT '2011-11-11 11:11:11'::timestamp, '2011-11-11 11:11:11.5'::timestamp, '2011-11-11 12:11:11.000123+01'::timestamptz
"2011-11-11 11:11:11" "2011-11-11 11:11:11.500" "2011-11-11 11:11:11.000123 UTC"

> SELECT '2011-11-11'::date, '11:11:11.25'::time, '1.5s'::interval, '26 hours'::interval, '1 day 2 hours'::interval
2011-11-11 11:11:11.250 00:00:01.5 26:00:00 "1 day 02:00:00"

> SELECT '{"b": [1, 2], "a": "x y"}'::jsonb, ARRAY['a', 'b', NULL], ARRAY[ARRAY[1, 2], ARRAY[3, 4]], ARRAY[true], '\x61ff0a'::bytea
"{\"a\":\"x y\",\"b\":[1,2]}" {a,b,NULL} {{1,2},{3,4}} {true} a\xff\n

> SELECT E'tab\there', '#', '"'
"tab\there" # "\""

> SELECT n, 'x' FROM generate_series(1, 3) AS n
3 values hashing to d3e091688feef6aedbc050dfbb8bd421

? SELECT E'first\n\n  indented\n# not a comment'
first

  indented
\# not a comment

# Decimals are exact, also through a subquery and in a sum.
> SELECT 0.1 + 0.2 = 0.3, round(2.5), round(2.5::float8), round(1234567 / 1e6, 2) || ' MB', 1.10::text
true 3 2 "1.23 MB" 1.10

> SELECT sum(x) = 0.6, round(max(x) + 0.2), max(x * 3) FROM (SELECT n * 0.1 AS x FROM generate_series(1, 3) AS n) AS d
true 1 0.9

> SELECT (extract(epoch FROM timestamptz '2026-03-01 09:00:00.15Z') - extract(epoch FROM timestamptz '2026-03-01 09:00:00.1Z'))::text
0.050000

# A sum of bigint is divided with its fraction, and a sum of integer or a row's number without.
> SELECT sum(n::bigint) / 2 = 1.5, sum(a) / 2, row_number() OVER () / 2 FROM (VALUES (1, 1), (2, 2)) AS v (n, a)
true 1 0

> SELECT string_agg(DISTINCT s, ',') FROM (VALUES ('d'), ('b'), ('c'), ('a'), ('b')) AS v (s)
a,b,c,d
