"""Runs pgcli's own catalog queries and commands. Usage: pgcli_check.py URL"""

import sys

from pgcli.pgexecute import PGExecute
from pgspecial.main import PGSpecial

executor = PGExecute(dsn=sys.argv[1])
assert "hydralog" in executor.search_path() and "reports" in executor.schemata()
assert executor.databases() == ["hydralog"]
assert ("hydralog", "episodes") in executor.tables() and ("reports", "stuck") in executor.views()
assert ("hydralog", "episodes", "queue_time", "interval", False, None) in executor.table_columns()
assert any(column[:3] == ("reports", "stuck", "cause") for column in executor.view_columns())
assert list(executor.foreignkeys()) == [] and list(executor.datatypes()) == []
assert any(function.func_name == "age" for function in executor.functions())

for command, expected in [
    (r"\d+ episodes", "The replica's name."),
    (r"\d+ reports.stuck", "cause"),
    (r"\dt+", "episodes"),
    (r"\df age", "age"),
    (r"\du", "hydralog"),
    (r"\dn", "reports"),
    (r"\l", "UTF8"),
    ("SELECT * FROM status", "u9"),
]:
    for result in executor.run(command, PGSpecial()):
        assert expected in str(list(result[1])), command
