# A flood of queries evicts other queries, and no user object.

$ set-max-tries max-tries=1
$ clock-freeze

$ always name=within-budget
SELECT * FROM hydralog.retention WHERE bytes > budget_bytes

# Each query carries 10 kB of details, so a handful of them fill the smallest budget.
$ set a=xxxxxxxxxx
$ set b=${a}${a}${a}${a}${a}${a}${a}${a}${a}${a}
$ set c=${b}${b}${b}${b}${b}${b}${b}${b}${b}${b}
$ set pad={"note":"${c}${c}${c}${c}${c}${c}${c}${c}${c}${c}"}

> ALTER SYSTEM SET compute_lifecycle_memory_budget_transient = '64kB'

> ALTER SYSTEM SET compute_lifecycle_memory_budget = '64kB'

$ lifecycle-ingest
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"installed","workers":1}
{"export_id":"u1","dataflow_id":1,"worker_id":0,"event":"dropped"}

$ lifecycle-ingest
export_id;dataflow_id;worker_id;event;details
t2;2;0;installed;${pad}
t2;2;0;hydrated
t2;2;0;dropped
t3;3;0;installed;${pad}
t3;3;0;hydrated
t3;3;0;dropped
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

> SELECT population, lingering_episodes, evicted FROM hydralog.retention
transient 6 4
user 1 0

> SELECT population, sum(ended), sum(evicted) FROM hydralog.episode_summary GROUP BY population
transient 10 4
user 1 0
