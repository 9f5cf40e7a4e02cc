# The table functions that give typed answers.

$ set-max-tries max-tries=1
$ clock-freeze

> SELECT count(*) FROM hydralog_why()
0

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","name":"it's"}

> SELECT * FROM hydralog_why('it''s', 'default') LIMIT 1
"u1 (it's) has been waiting to start for 0s."

> SELECT count(*) FROM hydralog_why(NULL, 'other')
0

> SELECT w.export_id, w.state FROM hydralog_stuck() AS w JOIN status USING (export_id)
u1 waiting

> SELECT answer::jsonb->>'matching' FROM hydralog_answer('{"timeline": {"health": "trouble"}}')
1

! SELECT * FROM hydralog_why(1)
contains:hydralog_why takes only constants of type text, and at most 2

! SELECT * FROM hydralog_why('a', 'b', 'c')
contains:and at most 2

! SELECT * FROM hydralog_answer('{"weather": {}}')
contains:cannot read the question: unknown variant `weather`
