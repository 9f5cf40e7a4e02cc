"""Reads every relation into Arrow through ADBC. Usage: adbc_check.py URL"""

import sys

import adbc_driver_postgresql.dbapi as adbc
import pyarrow

with adbc.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    [database] = connection.adbc_get_objects(depth="all").read_all().to_pylist()
    tables = {
        f"{schema['db_schema_name']}.{table['table_name']}": table
        for schema in database["catalog_db_schemas"]
        for table in schema["db_schema_tables"]
    }
    assert {"hydralog.episodes", "reports.stuck", "public.t"} <= set(tables)
    for name, table in tables.items():
        read = cursor.execute(f"SELECT * FROM {name}").fetch_arrow_table()
        assert read.column_names == [column["column_name"] for column in table["table_columns"]]
    schema = connection.adbc_get_table_schema("episodes", db_schema_filter="hydralog")
    assert schema.field("hydration_time").type == pyarrow.month_day_nano_interval()
    cursor.execute("SELECT hydration_time, details FROM episodes WHERE dataflow_id = 1")
    assert ((0, 0, 1_500_000_000), '{"as_of": "1"}') in cursor.fetchall()
    cursor.execute(
        "SELECT dataflow_id FROM episodes WHERE export_id = ANY($1) AND run >= $2", [["u9", "x"], 0]
    )
    assert cursor.fetchall() == [(9,)]
