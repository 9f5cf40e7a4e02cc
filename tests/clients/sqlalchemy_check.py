"""Reflects and reads every relation through SQLAlchemy. Usage: sqlalchemy_check.py URL"""

import sys
import warnings
from datetime import timedelta

import pandas
import sqlalchemy as sa

warnings.simplefilter("error", sa.exc.SAWarning)

for scheme in ["postgresql", "postgresql+psycopg2"]:
    engine = sa.create_engine(sys.argv[1].replace("postgres", scheme, 1), pool_pre_ping=True)
    inspector = sa.inspect(engine)
    assert {"public", "hydralog", "reports"} <= set(inspector.get_schema_names())
    assert "episodes" in inspector.get_table_names("hydralog")
    assert "stuck" in inspector.get_view_names("reports")
    assert inspector.has_table("t") and not inspector.has_table("nowhere")
    columns = {column["name"]: column for column in inspector.get_columns("episodes")}
    assert [str(columns[name]["type"]) for name in ["run", "details", "queue_time"]] == [
        "BIGINT",
        "JSONB",
        "INTERVAL",
    ]
    assert columns["replica"]["comment"] == "The replica's name."

    metadata = sa.MetaData()
    with engine.connect() as connection:
        names = connection.scalars(sa.text("SELECT DISTINCT relation FROM ontology")).all()
        for schema in {name.split(".")[0] for name in names}:
            metadata.reflect(connection, schema=schema, views=True)
        assert set(metadata.tables) == set(names)
        for table in metadata.tables.values():
            connection.execute(table.select()).all()
        episodes = metadata.tables["hydralog.episodes"].c
        slow = sa.select(episodes.hydration_time).where(
            episodes.export_id.in_(["u1", "u2"]),
            episodes.export_id == sa.any_(sa.literal(["u1"], sa.ARRAY(sa.Text))),
            episodes.hydration_time > timedelta(seconds=1),
        )
        assert timedelta(seconds=1.5) in connection.scalars(slow).all()
        try:
            with connection.begin_nested():
                connection.execute(sa.text("SELECT 1 / 0"))
            raise AssertionError("no error")
        except sa.exc.DataError:
            assert connection.scalar(sa.text("SELECT 7")) == 7
    frame = pandas.read_sql_table("episodes", engine)
    assert frame["hydration_time"].max() >= timedelta(seconds=1.5) and "u9" in set(frame["export_id"])
