# Writes are all or nothing: in a block, back to a savepoint, and among statements sent together.

$ set-max-tries max-tries=1

> CREATE TABLE pg_mine (a bigint)

> BEGIN
> INSERT INTO pg_mine VALUES (1)
> SAVEPOINT s
> INSERT INTO pg_mine VALUES (2)
> SET statement_timeout = '9s'
! SELECT 1 / 0
contains:division by zero
! RELEASE s
contains:current transaction is aborted
> ROLLBACK TO SAVEPOINT s
> RELEASE s
> COMMIT

> SELECT a, current_setting('statement_timeout') FROM pg_mine
1 0

! SAVEPOINT s
contains:can only be used in transaction blocks

> BEGIN
> SET TRANSACTION READ ONLY
> RESET ALL
! INSERT INTO pg_mine VALUES (3)
contains:INSERT cannot run in a read-only transaction
> ROLLBACK

> BEGIN READ ONLY
> SELECT 1
1
! SET TRANSACTION READ WRITE
contains:must be set before any query
> ROLLBACK

> SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY
! ALTER SYSTEM RESET ALL
contains:ALTER SYSTEM cannot run in a read-only transaction
! CREATE TABLE other (a int)
contains:read-only transaction
> RESET default_transaction_read_only

> INSERT INTO pg_mine VALUES (9223372036854775807)
! SELECT sum(a) FROM pg_mine
contains:out of range
! SELECT sum(a) FROM (VALUES (1), (9223372036854775807)) t(a)
contains:bigint out of range
! SELECT sum(a) OVER (ORDER BY a) FROM (VALUES (1), (9223372036854775807)) t(a)
contains:bigint out of range
> SELECT sum(a) FROM (VALUES (1), (9223372036854775807), (-2)) t(a)
9223372036854775806
