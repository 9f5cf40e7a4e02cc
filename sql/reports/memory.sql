-- What holds each process's memory, or last did, and the findings; the largest holder first.
-- * replica: The replica's name.
-- * run: Its newest run, or one that was lost.
-- * process: The first of the process's workers.
-- * export_id: The export; NULL for the rows that sum the rest.
-- * operator: One of the ten largest holders, or any that has a finding; `(other)` for the other operators; and `(no operator)` for the rest of the process, which is `(unknown)` without `Tracking`. `(not resident)` takes off what is allocated and not in memory.
-- * address: Where the operator is in its dataflow.
-- * location: Where it was built.
-- * records: The records that it holds in this process.
-- * bytes: The bytes that it holds. A process's rows add up to `process_memory`.
-- * process_memory: The process's resident size; NULL once all its exports are dropped.
-- * memory_limit: The least of its limits.
-- * findings: The kinds of the operator's rows in `hydralog.findings`.
-- * advice: What to do about the first.
SELECT replica, run, process, export_id, operator, address, location, records,
       coalesce(bytes, -not_resident) AS bytes, process_memory, memory_limit, findings, advice
FROM hydralog_memory()
WHERE {is_chosen}
ORDER BY replica, run DESC, process, place
