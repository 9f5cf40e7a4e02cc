"""Reads a data directory's history in place with each tool, at its defaults.

Usage: dataframes_check.py DATA_DIR EXPORT_ID 'EPISODES OF_THAT_ID' 'EVENTS OF_THAT_ID'
"""

import sys

import duckdb
import pandas
import polars
import pyarrow.parquet

root, export_id, *expected = sys.argv[1:]
of_id = [("export_id", "==", export_id)]

for dataset, counts in zip(["episodes", "events"], expected, strict=True):
    folder = f"{root}/history/{dataset}"
    frame = polars.scan_parquet(folder)
    counted = {
        "pyarrow": (
            pyarrow.parquet.read_table(folder).sort_by("export_id").num_rows,
            pyarrow.parquet.read_table(folder, filters=of_id).num_rows,
        ),
        "pandas": (
            len(pandas.read_parquet(folder)),
            len(pandas.read_parquet(folder, filters=of_id)),
        ),
        "polars": (
            frame.collect().height,
            frame.filter(polars.col("export_id") == export_id).collect().height,
        ),
        "duckdb": duckdb.execute(
            "SELECT count(*), count(*) FILTER (export_id = ?) FROM read_parquet(?)",
            [export_id, f"{folder}/*/*.parquet"],
        ).fetchone(),
    }
    for tool, (rows, matching) in counted.items():
        assert 0 < matching < rows and f"{rows} {matching}" == counts, (dataset, tool, counted)
