# Lists as drivers send them, and the catalog's names. PostgreSQL gives these same answers.

$ set-max-tries max-tries=1

> SELECT id, id = ANY('{u1,"a b"}'), id <> ALL('{u1,NULL}'), n > ANY('{1,5}'), n = ALL('{}')
  FROM (VALUES ('u1', 1), ('a b', 2), (NULL, NULL)) t(id, n)
u1 true false false true
"a b" true <null> true true
<null> <null> <null> <null> true

> WITH t (n) AS (VALUES (1), (2), (3)) SELECT n FROM t WHERE n > ALL (SELECT n FROM t WHERE n < 3)
3

> SELECT 'a_b' LIKE 'a/_%' ESCAPE '/', 'axb' LIKE 'a/_%' ESCAPE '/', 'a\b' LIKE 'a\b' ESCAPE '/'
true false true

# A name that starts like the catalog's is not the catalog's.
> WITH pg_mine (d) AS (VALUES (interval '1 day')) SELECT (SELECT d * 2 FROM pg_mine) FROM pg_mine
"2 days"

> WITH pg_class (a) AS (VALUES (7)) SELECT * FROM pg_class
7

> SELECT 'pg_class'::regclass::oid::bigint, 1259::regclass::text, 'int8'::regtype::text, to_regclass('nowhere') IS NULL
1259 pg_class bigint true

! SELECT 'nowhere'::regclass
contains:relation "nowhere" does not exist

> SELECT typinput::text, typreceive <> 0, typinput = 'pg_catalog.array_in'::regproc FROM pg_type WHERE oid = 1187
array_in true true

> SELECT t.typname, (SELECT e.typname FROM pg_type e WHERE e.oid = t.typelem),
  ARRAY(SELECT a.typname::text FROM pg_type a WHERE a.typelem = t.oid AND a.oid = t.typarray)
  FROM pg_type t WHERE t.oid IN (20, 1016)
int8 <null> {_int8}
_int8 int8 {}

> SELECT p.proname, format_type(a, NULL) FROM pg_proc p, unnest(p.proargtypes) a WHERE p.proname = 'justify_days'
justify_days interval

> SELECT set_config('application_name', 'mine', false)
mine

> SHOW application_name
mine
