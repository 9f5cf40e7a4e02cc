"""Reads the sample recording through psycopg 3. Usage: psycopg_check.py URL"""

import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import psycopg
from psycopg.types import TypeInfo
from psycopg_pool import ConnectionPool

SINCE = datetime(2026, 3, 1, 9, tzinfo=timezone.utc)

with psycopg.connect(sys.argv[1]) as connection:
    for binary, mark in [(False, "%t"), (True, "%b"), (False, "%s")]:
        cursor = connection.cursor(binary=binary)
        # Run often enough that psycopg prepares it.
        for _ in range(7):
            cursor.execute(
                f"SELECT dataflow_id, installed_at, hydration_time, details, name FROM episodes"
                f" WHERE export_id = {mark} AND installed_at >= {mark} AND hydration_time > {mark}",
                ["u1", SINCE, timedelta(seconds=1)],
            )
            assert cursor.fetchall() == [(1, SINCE, timedelta(seconds=1.5), {"as_of": "1"}, None)]
        listed = f"SELECT DISTINCT export_id FROM episodes WHERE export_id = ANY({mark})"
        assert cursor.execute(listed, [["u1", "none"]]).fetchall() == [("u1",)]
        values = (
            7,
            -1.5,
            Decimal("-12345.678"),
            True,
            "it's",
            b"\0\xff",
            [1, None],
            timedelta(days=3, hours=1),
            None,
        )
        row = cursor.execute("SELECT " + ", ".join([mark] * len(values)), values).fetchone()
        assert row == values, row
    try:
        connection.execute("SELECT * FROM nowhere")
        raise AssertionError("no error")
    except psycopg.errors.UndefinedTable:
        connection.rollback()
    with connection.cursor(name="named") as cursor:
        assert len(cursor.execute("SELECT * FROM episodes").fetchmany(3)) == 3

with ConnectionPool(sys.argv[1], min_size=1, check=ConnectionPool.check_connection) as pool:
    with pool.connection() as connection:
        names = connection.execute("SELECT DISTINCT relation FROM ontology").fetchall()
        assert TypeInfo.fetch(connection, "interval").array_oid == 1187
    for (name,) in names:
        with pool.connection() as connection:
            text = connection.execute(f"SELECT * FROM {name}").fetchall()
            assert len(connection.execute(f"TABLE {name}", binary=True).fetchall()) == len(text)
