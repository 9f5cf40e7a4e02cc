# The longest delay works, and anything longer is refused and changes nothing.

$ set-max-tries max-tries=1
$ clock-freeze

> ALTER SYSTEM SET compute_lifecycle_retraction_delay = '7 days'

! ALTER SYSTEM SET compute_lifecycle_retraction_delay = '604800000001us'
contains:the allowed range is 0 to 7d

! ALTER SYSTEM SET compute_lifecycle_retraction_delay = '18446744073709551615s'
contains:the allowed range is 0 to 7d

! ALTER SYSTEM SET compute_lifecycle_retraction_delay = '-1s'
contains:the allowed range is 0 to 7d

> SHOW compute_lifecycle_retraction_delay
7d

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":1}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped"}

$ clock-advance by=604799999999us

> SELECT export_id FROM hydralog.episodes
u1

$ clock-advance by=1us

> SELECT export_id FROM hydralog.episodes
