# There are seven events, and only one has a reason.

$ set-max-tries max-tries=1
$ clock-freeze

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":1}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"started"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"snapshot_complete"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"write_blocked"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"write_unblocked"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"written"}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped"}

> SELECT event, reason FROM mz_compute_lifecycle_events_per_worker
event reason
---
installed <null>
started <null>
hydrated <null>
write_blocked read_only
write_unblocked <null>
written <null>
dropped <null>
