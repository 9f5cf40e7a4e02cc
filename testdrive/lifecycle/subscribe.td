# A subscriber sees an old row retracted no later than its successor is inserted.

$ set-max-tries max-tries=1

> ALTER SYSTEM SET introspection_interval = '10ms'
$ set-regex match=^\d{13}$ replacement=<time>

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":1}

> BEGIN
> DECLARE c CURSOR FOR SUBSCRIBE mz_compute_exports_per_worker
> FETCH c
<time> 1 u1 0 1

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":2,"worker_id":0,"event":"installed","workers":1}

> FETCH 1 c
<time> -1 u1 0 1

> FETCH 1 c WITH (timeout = '0s')
<time> 1 u1 0 2

> FETCH ALL c WITH (timeout = '50ms')
> COMMIT
