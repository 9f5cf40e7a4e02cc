# An export that is ready has a finding, which clears. One from its hydration stays.

$ set-max-tries max-tries=1
$ clock-freeze

$ lifecycle-ingest
{"event":"installed","export_id":"u1","dataflow_id":1,"worker_id":0,"workers":1}
{"event":"observation","export_id":"u1","dataflow_id":1,"worker_id":0,"operators":[{"operator":"Join","address":"[1, 3]","records_in":2000,"records_out":1000000}]}
{"event":"hydrated","export_id":"u1","dataflow_id":1,"worker_id":0}

$ set-from-sql var=began
SELECT to_char(now(), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')

$ clock-advance by=45s

$ lifecycle-ingest
{"event":"observation","export_id":"u1","dataflow_id":1,"worker_id":0,"activity":{"period_micros":10000000,"by_operator":[{"operator":"Arrange","address":"[1, 2]","location":"plan.go:12","busy_micros":250000,"records_in":400000,"records":1800000,"bytes":90000000,"rise":{"since":"${began}","records":2000,"merges":{"is_shared":true}}}]},"processes":[{"resident":120000000,"limit":700000000}]}

> SELECT operator, period, busy_time, records_in, records_out, records, bytes FROM activity
Arrange 00:00:10 00:00:00.25 400000 <null> 1800000 90000000

> SELECT health, kind, operator, location, advice LIKE '%set_logical_compaction%'
  FROM status JOIN findings USING (export_id)
ready growing Arrange plan.go:12 true
ready amplifying Join <null> false

> SELECT explanation FROM findings WHERE kind = 'growing'
"Arrange [1, 2] (plan.go:12) has grown for 45s, from 2,000 records to 90 MB in 1,800,000 records."

# The parts add up to the process.
> SELECT operator, bytes, findings FROM reports.memory
Arrange 90000000 growing
Join <null> amplifying
"(no operator)" 30000000 <null>

$ lifecycle-ingest
{"event":"observation","export_id":"u1","dataflow_id":1,"worker_id":0,"activity":{"period_micros":10000000,"by_operator":[{"operator":"Arrange","address":"[1, 2]","records":2000}]}}

> SELECT kind, operator FROM findings
amplifying Join
