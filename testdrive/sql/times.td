# Times and durations. PostgreSQL gives these same answers.

$ set-max-tries max-tries=1

> SELECT '2026-12-25 14:00:00+00'::timestamptz AT TIME ZONE 'Europe/Berlin'
"2026-12-25 15:00:00"

# Of an hour that the clocks show twice, the later is meant.
> SELECT timestamp '2026-10-25 02:30' AT TIME ZONE 'Europe/Berlin', timestamptz '2026-07-01 12:00 Asia/Tokyo'
"2026-10-25 01:30:00 UTC" "2026-07-01 03:00:00 UTC"

> SELECT date '2026-01-31' + interval '1 month 2 hours', date '2026-03-01' - date '2026-02-01', time '23:00' + interval '2h'
"2026-02-28 02:00:00" 28 01:00:00

> SELECT age(timestamp '2026-03-01', timestamp '2024-12-31 12:00')::text, extract(hour FROM time '15:00') / 2 = 7.5
"1 year 2 mons 12:00:00" true

> SELECT to_char(timestamptz '2026-03-01 09:05:07.25+00', 'Dy FMDDth Mon YYYY HH24:MI:SS.MS'), to_char(interval '25h 1m', 'HH24:MI')
"Sun 1st Mar 2026 09:05:07.250" 25:01

> SELECT timestamp '2026-03-01 09:00:00.5'::timestamp(0), interval '1-2'::text, make_interval(mins => 90)
"2026-03-01 09:00:01" "1 year 2 mons" 01:30:00

> SELECT count(*) FROM (SELECT d FROM (VALUES (interval '1 day'), (interval '24 hours')) t(d) GROUP BY d) g
1

> SELECT avg(d), percentile_disc(0.5) WITHIN GROUP (ORDER BY d), jsonb_agg(d ORDER BY d DESC)
  FROM (VALUES (interval '1s'), (interval '2s'), (interval '9s')) t(d)
00:00:04 00:00:02 "[\"00:00:09\",\"00:00:02\",\"00:00:01\"]"

> SELECT n, rank() OVER (ORDER BY make_interval(secs => n) DESC), width_bucket(n, 0, 100, 4),
  count(*) OVER (ORDER BY to_timestamp(n) RANGE interval '30s' PRECEDING)
  FROM (VALUES (100), (5), (30)) t(n)
100 1 5 1
 30 2 2 2
  5 3 1 1

> SELECT count(*) FROM generate_series(timestamptz '2026-03-01', timestamptz '2026-03-02', interval '1h')
25

# Dates and instants meet as instants, unless a cast says otherwise.
> SELECT a, b FROM (VALUES (date '2026-03-01', date '2026-03-01'::timestamp),
  (timestamptz '2026-03-01 09:00+01', timestamptz '2026-03-01 09:00+01'::timestamp)) t(a, b)
"2026-03-01 00:00:00 UTC" "2026-03-01 00:00:00"
"2026-03-01 08:00:00 UTC" "2026-03-01 08:00:00"
