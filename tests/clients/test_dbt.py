"""dbt-postgres builds a project with every kind of model, then builds it again over what is there."""

import json
import shutil
from pathlib import Path

from tests.clients.installed import CLIENTS, output_of, require_path

CONTENTS = """
    SELECT * FROM analytics.by_region ORDER BY region;
    SELECT sum(amount) FROM analytics.large;
    SELECT count(*), sum(amount) FROM analytics.history;
"""
RELATIONS = """
    SELECT relname, relkind, (SELECT count(*) FROM pg_index WHERE indrelid = c.oid)
    FROM pg_class c WHERE relnamespace = 'analytics'::regnamespace AND relkind <> 'i' ORDER BY 1
"""


def test_a_project_is_built_twice_and_documented(database, tmp_path):
    program = require_path(CLIENTS / "dbt" / "bin" / "dbt")
    project = shutil.copytree(Path(__file__).with_name("dbt_project"), tmp_path / "project")

    def dbt(*command):
        places = "--project-dir", project, "--profiles-dir", project
        output_of(program, *command, *places, PGPORT=str(database.port), PGDATABASE=database.dbname)

    dbt("build")
    assert database.psql(CONTENTS).split() == ["NORTH|15", "SOUTH|7", "17", "3|22"]

    with (project / "seeds" / "sales.csv").open("a") as seed:
        seed.write("4,south,100,2024-01-03\n")
    dbt("build")
    assert database.psql(CONTENTS).split() == ["NORTH|15", "SOUTH|107", "117", "4|122"]
    assert database.psql(RELATIONS).split() == ["by_region|m|1", "cleaned|r|1", "history|r|0", "large|v|0", "sales|r|0"]

    dbt("docs", "generate", "--no-compile")
    view = json.loads((project / "target" / "catalog.json").read_text())["nodes"]["model.shop.by_region"]
    assert (view["metadata"]["type"], view["metadata"]["comment"]) == ("MATERIALIZED VIEW", "Sales in each region")
    assert view["columns"]["region"]["comment"] == "In capitals"
