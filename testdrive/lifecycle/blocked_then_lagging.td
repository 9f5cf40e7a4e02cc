# An export waits for its input, hydrates, falls behind, and then one of its workers goes silent.

$ set-max-tries max-tries=1
$ clock-freeze

$ file-append path=start.csv
export_id,dataflow_id,worker_id,event,workers
u1,1,0,installed,1
u1,1,0,started,

$ lifecycle-ingest path=start.csv
{"event":"observation","export_id":"u1","dataflow_id":1,"worker_id":0,"blockers":[{"cause":"input","operator":"Source","explanation":"partition 3 has no leader"}]}

> SELECT health, cause, operator, explanation FROM status JOIN blockers USING (export_id)
hydrating input Source "partition 3 has no leader"

# Lines apply in their order, so hydration clears what was observed before it.
$ lifecycle-ingest
{"event":"observation","export_id":"u1","dataflow_id":1,"worker_id":0,"blockers":[{"cause":"computing"}]}
{"event":"hydrated","export_id":"u1","dataflow_id":1,"worker_id":0}

> SELECT health, (SELECT count(*) FROM blockers) FROM status
ready 0

$ set-from-sql var=passed
SELECT to_char(now(), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')

$ clock-advance by=5m

$ lifecycle-ingest
{"event":"observation","export_id":"u1","dataflow_id":1,"worker_id":0,"frontier":{"time":"3","inputs_passed_at":"${passed}"},"blockers":[{"cause":"capability","operator":"Keeper","time":"3"}]}

> SELECT health, frontier, lag, cause, operator FROM status JOIN blockers USING (export_id)
lagging 3 00:05:00 capability Keeper

$ lifecycle-ingest
{"event":"worker_state","worker_id":0,"silent_since":"${passed}"}

> SELECT health, cause, worker_id FROM status JOIN blockers USING (export_id)
degraded worker_silent 0
