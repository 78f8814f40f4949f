"""psqlODBC, through pyodbc."""

from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import pytest

pyodbc = pytest.importorskip("pyodbc", reason="unixODBC is not installed", exc_type=ImportError)

DRIVER = "PostgreSQL Unicode"
LOOK_UPS = {
    "tables": lambda cursor: cursor.tables(schema="public"),
    # The last columns have the table's OID and the type's.
    "columns": lambda cursor: (row[:18] for row in cursor.columns("orders", schema="public")),
    "columns of a materialized view": lambda cursor: (row[:18] for row in cursor.columns("totals")),
    "primary keys": lambda cursor: cursor.primaryKeys("orders"),
    "foreign keys": lambda cursor: cursor.foreignKeys(foreignTable="orders"),
    "indexes": lambda cursor: cursor.statistics("orders"),
    "types": lambda cursor: cursor.getTypeInfo(pyodbc.SQL_INTEGER),
    "procedures": lambda cursor: cursor.procedures(schema="public"),
}


def connect(endpoint, **options):
    if DRIVER not in pyodbc.drivers():
        pytest.skip("psqlODBC is not installed")
    place = {"server": endpoint.host, "port": endpoint.port, "database": endpoint.dbname, "uid": endpoint.user}
    return closing(pyodbc.connect(driver=DRIVER, **place, **options))


@pytest.mark.parametrize("name", LOOK_UPS)
def test_catalog_functions_answer_as_on_postgresql(shop, pg_shop, name):
    def look_up(endpoint):
        with connect(endpoint) as connection:
            return [repr(tuple(row)).replace(endpoint.dbname, "") for row in LOOK_UPS[name](connection.cursor())]

    assert look_up(shop) == look_up(pg_shop)


@pytest.mark.parametrize("options", [{}, {"UseDeclareFetch": 1, "Fetch": 2}])
def test_parameters_transactions_and_cursors(database, options):
    rows = [
        (n, f"é{n}", Decimal("1.25"), date(2020, 2, 29), datetime(2020, 1, 1, 1, 2, 3), b"\x00\xff") for n in range(5)
    ]
    with connect(database, **options) as connection:
        cursor = connection.cursor()
        cursor.execute(
            "CREATE TABLE t (id int PRIMARY KEY, name text, price numeric(5, 2), day date, at_ timestamp, raw bytea)"
        )
        cursor.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", rows)
        connection.commit()
        assert cursor.execute("DELETE FROM t WHERE id > ?", 2).rowcount == 2
        connection.rollback()
        with pytest.raises(pyodbc.IntegrityError):
            cursor.execute("INSERT INTO t (id) VALUES (1)")
        connection.rollback()
        assert [tuple(row) for row in cursor.execute("SELECT * FROM t ORDER BY id")] == rows
