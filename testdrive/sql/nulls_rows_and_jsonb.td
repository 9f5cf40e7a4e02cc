# What people ask of the relations has PostgreSQL's answer.

> SELECT '9'::jsonb > '20'::jsonb, '{"rows": 100}'::jsonb->'rows' > '20', '1.0'::jsonb = '1'
false true true

> SELECT string_agg(j::text, ' ' ORDER BY j) FROM (VALUES ('100'::jsonb), ('9'), ('"a"'), ('null')) v (j)
"null \"a\" 9 100"

$ set t="(VALUES (1), (2), (NULL)) t (a)"
$ set u="(VALUES (1, 7), (NULL, 8)) u (b, c)"

> SELECT count(*) FROM ${t} WHERE a NOT IN (SELECT b FROM ${u}) OR a = 9
0

> SELECT a FROM ${t} WHERE a NOT IN (SELECT b FROM ${u} WHERE c = 7) OR a = 9
2

> SELECT a FROM ${t} WHERE a IN (SELECT b FROM ${u} WHERE c = a + 6)
1

> SELECT a FROM ${t} WHERE a NOT IN (SELECT b FROM ${u} WHERE c = a + 6)
<null>

> SELECT (b, c) <> (1, 8), (c, b) < (8, 0) FROM ${u}
true true
<null> <null>

> SELECT 'abcdef'::varchar(3), 2.5::int, round(2.5), round(2.5::float8)
abc 3 3 2

> SELECT regexp_replace('a.c', '(\w)\.', '\&$\1'), E'a\nc' ~ '^a.c$'
a.$ac true

> SELECT a::text FROM (VALUES (9), (10)) t (a) ORDER BY a LIMIT 1
10
