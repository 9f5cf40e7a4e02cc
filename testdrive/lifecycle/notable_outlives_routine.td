# The one query that was dropped before hydrating outlives the routine ones around it.

$ set-max-tries max-tries=1
$ clock-freeze

$ always name=within-budget
SELECT * FROM hydralog.retention WHERE bytes > budget_bytes

# Each query carries 10 kB of details, so a handful of them fill the smallest budget.
$ set a=xxxxxxxxxx
$ set b=${a}${a}${a}${a}${a}${a}${a}${a}${a}${a}
$ set c=${b}${b}${b}${b}${b}${b}${b}${b}${b}${b}
$ set pad={"note":"${c}${c}${c}${c}${c}${c}${c}${c}${c}${c}"}

$ lifecycle-ingest
export_id;dataflow_id;worker_id;event;details
t1;1;0;installed;${pad}
t1;1;0;hydrated
t1;1;0;dropped
t2;2;0;installed;${pad}
t2;2;0;hydrated
t2;2;0;dropped

$ lifecycle-ingest
{"export_id":"t3","dataflow_id":3,"worker_id":0,"event":"installed","workers":1}
{"export_id":"t3","dataflow_id":3,"worker_id":0,"event":"dropped"}

$ lifecycle-ingest
export_id;dataflow_id;worker_id;event;details
t4;4;0;installed;${pad}
t4;4;0;hydrated
t4;4;0;dropped
t5;5;0;installed;${pad}
t5;5;0;hydrated
t5;5;0;dropped
t6;6;0;installed;${pad}
t6;6;0;hydrated
t6;6;0;dropped
t7;7;0;installed;${pad}
t7;7;0;hydrated
t7;7;0;dropped
t8;8;0;installed;${pad}
t8;8;0;hydrated
t8;8;0;dropped
t9;9;0;installed;${pad}
t9;9;0;hydrated
t9;9;0;dropped
t10;10;0;installed;${pad}
t10;10;0;hydrated
t10;10;0;dropped
t11;11;0;installed;${pad}
t11;11;0;hydrated
t11;11;0;dropped

> SELECT count(*) FROM hydralog.episodes
11

# Lowering the budget takes effect at once.
> ALTER SYSTEM SET compute_lifecycle_memory_budget_transient = '64kB'

> SELECT export_id FROM hydralog.episodes
t3
t6
t7
t8
t9
t10
t11
