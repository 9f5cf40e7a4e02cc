"""Reads the sample recording's settled history with DuckDB. Usage: duckdb_check.py DATA_DIR"""

import sys

import duckdb


def rows(query, dataset):
    return duckdb.execute(query, [f"{sys.argv[1]}/history/{dataset}/*/*.parquet"]).fetchall()


episodes = rows(
    "SELECT export_id, fate, hydration_time, day::text FROM read_parquet(?) ORDER BY 1", "episodes"
)
assert episodes == [
    ("u2", "dropped", 2_001_000, "2026-03-01"),
    ("u3", "dropped", None, "2026-03-01"),
], episodes
assert rows("SELECT count(*) FROM read_parquet(?) WHERE export_id = 'u3'", "events") == [(6,)]
