# A delay below the interval acts as the interval.

$ set-max-tries max-tries=1
$ clock-freeze

> ALTER SYSTEM SET compute_lifecycle_retraction_delay = 0

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":1}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped"}

$ clock-advance by=999999us

> SELECT export_id FROM hydralog.episodes
u1

$ clock-advance by=1us

> SELECT export_id FROM hydralog.episodes
