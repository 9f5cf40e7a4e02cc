# What a tool's column picker asks, of the built-in relations and of a table.

$ set-max-tries max-tries=1

> CREATE TABLE t (a int, "B c" text)

> SELECT quote_ident(column_name), data_type, is_nullable FROM information_schema.columns
  WHERE table_name = (parse_ident('public.t'))[2] OR table_name = 'episodes'
  AND column_name IN ('run', 'details', 'installed_at', 'queue_time')
a integer YES
"\"B c\"" text YES
run bigint YES
details jsonb YES
installed_at "timestamp with time zone" YES
queue_time interval YES

> SELECT table_name FROM information_schema.tables
  WHERE table_name IN ('t', 'episodes', 'stuck') AND table_schema IN (
    SELECT trim(s[i]) FROM string_to_array(current_setting('search_path'), ',') s,
    generate_series(1, array_upper(string_to_array(current_setting('search_path'), ','), 1)) i)
t
episodes

> SELECT 'episodes'::regclass::oid = oid, oid::regclass, col_description(oid, 1) FROM pg_class WHERE relname = 'episodes'
true episodes "The replica's name."

> SELECT 'reports.stuck'::regclass, current_schemas(true)
reports.stuck {pg_catalog,public,mz_introspection,mz_catalog,hydralog}

> SET search_path = reports

> SELECT 'reports.stuck'::regclass, count(*) FROM stuck
stuck 0
