"""node-postgres, which sends every parameter as untyped text."""

import json

from tests.clients.installed import CLIENTS, PROGRAMS, output_of, require_path
from tests.support.programs import require_program


def test_same_as_on_postgresql(database, pg_database):
    modules = require_path(CLIENTS / "node_modules" / "pg-cursor").parent
    ours, theirs = (
        json.loads(output_of(require_program("node"), PROGRAMS / "node.cjs", endpoint.url(), NODE_PATH=str(modules)))
        for endpoint in (database, pg_database)
    )
    assert ours == theirs
    assert len(ours["rows"]) == 2
