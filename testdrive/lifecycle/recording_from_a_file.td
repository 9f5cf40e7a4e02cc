# A recording of a restart, read from its file. Paths start from the working directory.

$ set-max-tries max-tries=1

$ lifecycle-ingest path=tests/fixtures/restart.jsonl

> SELECT hydration_time FROM episodes WHERE export_id = 'u1' AND dataflow_id = 1
00:00:01.5
