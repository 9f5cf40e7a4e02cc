# A changed delay applies to what still lingers, and never brings back what has left.

$ set-max-tries max-tries=1
$ clock-freeze

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":1}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped"}

$ lifecycle-ingest
{"export_id":"t1","dataflow_id":2,"worker_id":0,"event":"installed","workers":1}
{"export_id":"t1","dataflow_id":2,"worker_id":0,"event":"dropped"}

$ clock-advance by=4m

> ALTER SYSTEM SET compute_lifecycle_retraction_delay = '1 hour'

$ clock-advance by=10m

> SELECT export_id FROM hydralog.episodes
u1

> ALTER SYSTEM SET compute_lifecycle_retraction_delay_transient = '1 hour'

> SELECT export_id FROM hydralog.episodes
u1

> ALTER SYSTEM RESET compute_lifecycle_retraction_delay

> SELECT export_id FROM hydralog.episodes
