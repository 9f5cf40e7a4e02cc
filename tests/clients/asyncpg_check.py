"""Reads every relation through a pool of asyncpg's. Usage: asyncpg_check.py URL"""

import asyncio
import sys
from datetime import datetime, timedelta, timezone

import asyncpg


async def main():
    async with asyncpg.create_pool(sys.argv[1], min_size=1, max_size=2) as pool:
        relations = await pool.fetch(
            "SELECT table_schema, table_name, count(*) FROM information_schema.columns GROUP BY 1, 2"
        )
        assert len(relations) > 100
        for schema, name, count in relations:
            rows = await pool.fetch(f"SELECT * FROM {schema}.{name}")
            assert all(len(row) == count for row in rows), name
        ids = "SELECT array_agg(dataflow_id) FROM episodes WHERE export_id = ANY($1)"
        assert await pool.fetchval(ids, ["u9", "none"]) == [9]
        assert await pool.fetchval(ids, []) is None
        assert await pool.fetchval("SELECT name IS NULL FROM status WHERE dataflow_id = ANY($1)", [9])
        noon = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)
        hours = (
            "SELECT array_agg(date_bin($1, installed_at, $2)), array_agg(installed_at - $4::timestamptz)"
            " FROM episodes WHERE export_id = $3"
        )
        row = await pool.fetchrow(hours, timedelta(hours=2), noon, "u9", noon)
        assert tuple(row) == ([noon - timedelta(hours=4)], [timedelta(hours=-3)]), row

        async with pool.acquire() as connection:
            assert await connection.fetchval("SELECT pg_backend_pid()") == connection.get_server_pid()
            await connection.execute("SET statement_timeout = '9s'")
            # All of these rows, or none.
            try:
                await connection.executemany("INSERT INTO t VALUES (10 / $1::int, 'y')", [(5,), (0,)])
                raise AssertionError("no error")
            except asyncpg.DivisionByZeroError:
                assert await connection.fetchval("SELECT count(*) FROM t") == 1
            async with connection.transaction(readonly=True), connection.transaction():
                assert [row["a"] async for row in connection.cursor("SELECT a FROM t")] == [1]
        assert await pool.fetchval("SHOW statement_timeout") == "0"


asyncio.run(main())
