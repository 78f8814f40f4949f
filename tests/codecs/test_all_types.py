"""Every DuckDB type goes out with its exact value, and comes back with it."""

import json

import duckdb
import psycopg
import pytest

from millpond_engine.codecs.pgtypes import BY_OID
from tests.codecs.raw import BINARY, TEXT, cells, copy_in, copy_out, run

COLUMNS = duckdb.connect().sql("FROM test_all_types()").columns
# What the binary format cannot hold: the earliest of DuckDB's dates, and nanoseconds.
BEYOND_BINARY = {
    **dict.fromkeys(["date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_tz"], "v < '0001-01-01'"),
    **dict.fromkeys(["timestamp_ns", "timestamp_tz_ns"], "v > '2262-01-01'"),
}


@pytest.fixture(scope="module")
def db(shared_server):
    with shared_server.fresh_database() as database, database.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


@pytest.mark.parametrize("format_", [TEXT, BINARY])
@pytest.mark.parametrize("column", COLUMNS)
def test_round_trip(db, column, format_):
    beyond = BEYOND_BINARY.get(column, "false") if format_ == BINARY else "false"
    source = f'FROM (SELECT "{column}" AS v FROM test_all_types()) WHERE ({beyond}) IS NOT TRUE'
    db.execute(f"CREATE OR REPLACE TEMP TABLE sent AS {source}; CREATE OR REPLACE TEMP TABLE back AS FROM sent LIMIT 0")
    spelled = cells(db, "SELECT v::VARCHAR FROM sent")
    values = cells(db, "FROM sent", format_)
    assert run(db, "FROM sent").ftype(0) in BY_OID
    assert cells(db, "SELECT v FROM sent, range(60) ORDER BY range, sent.rowid", format_) == values * 60

    # libpq ends a parameter in text format at its first NUL.
    value_format = BINARY if column == "varchar" else format_
    for value in values:
        run(db, "INSERT INTO back VALUES ($1)", values=[value], value_format=value_format)
    assert cells(db, "SELECT v::VARCHAR FROM back") == spelled

    db.execute("DELETE FROM back")
    options = "(FORMAT binary)" if format_ == BINARY else ""
    copy_in(db, f"COPY back FROM STDIN {options}", copy_out(db, f"COPY sent TO STDOUT {options}"))
    assert cells(db, "SELECT v::VARCHAR FROM back") == spelled


@pytest.mark.parametrize("options", ["", "BINARY"])
@pytest.mark.parametrize("type_", ["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMPTZ", "TIMESTAMPTZ_NS"])
def test_infinities_among_usual_instants(db, type_, options):
    db.execute(f"CREATE OR REPLACE TABLE instants (v {type_})")
    copy_in(db, "COPY instants FROM STDIN", b"infinity\n2024-01-01 10:00:00\n\\N\n-infinity\n")
    copy_in(db, f"COPY instants FROM STDIN {options}", copy_out(db, f"COPY instants TO STDOUT {options}"))
    spelled = [cell and cell.removesuffix(b"+00") for cell in cells(db, "SELECT v::VARCHAR FROM instants")]
    assert spelled == [b"infinity", b"2024-01-01 10:00:00", None, b"-infinity"] * 2


@pytest.mark.parametrize("column", ["date", "timestamp", "timestamp_tz"])
def test_a_date_too_early_for_the_binary_format_is_an_error(db, column):
    with pytest.raises(psycopg.errors.DatetimeFieldOverflow):
        run(db, f'SELECT "{column}" FROM test_all_types()', BINARY)


@pytest.mark.parametrize(
    ("expression", "type_name", "text"),
    [
        ("NULL", "text", None),
        ("[NULL]", "_text", "{NULL}"),
        ("[]", "_text", "{}"),
        ("'a' || chr(0) || 'b'", "text", "a\0b"),
        ("255::UTINYINT", "int2", "255"),
        ("'b'::ENUM('a', 'b')", "text", "b"),
        ("[1, 2]::INTEGER[2]", "_int4", "{1,2}"),
        ("[[1], NULL, [2, 3]]", "json", "[[1],null,[2,3]]"),
        ("{'a': 'nan'::DOUBLE, 'b': 'NaN'}", "json", '{"a":"NaN","b":"NaN"}'),
        ("MAP {1: [2]}", "json", '{"1":[2]}'),
        ("{'a': 1}::VARIANT", "json", '{"a":1}'),
        ("'2024-01-01 00:00:00.123456789'::TIMESTAMP_NS", "timestamp", "2024-01-01 00:00:00.123456789"),
        ("get_type(1)", "text", "INTEGER"),
        ("sum(1) EXPORT_STATE", "text", "1"),
    ],
)
def test_types_that_postgres_lacks(db, expression, type_name, text):
    result = run(db, f"SELECT {expression}")
    assert (BY_OID[result.ftype(0)].name, result.get_value(0, 0)) == (type_name, text and text.encode())


def test_converted_columns_keep_their_names_and_order(db):
    cursor = db.execute("SELECT {'n': n} AS a, n AS a FROM range(3) t(n) ORDER BY n DESC")
    assert [column.name for column in cursor.description] == ["a", "a"]
    assert cursor.fetchall() == [({"n": 2}, 2), ({"n": 1}, 1), ({"n": 0}, 0)]


def test_a_query_whose_column_changes_type_is_converted(db):
    for value, expected in ("1", b"1"), ("INTERVAL 100000000 HOUR", b"100000000:00:00"):
        db.execute(f"CREATE OR REPLACE TABLE changing AS SELECT {value} AS v")
        assert db.pgconn.exec_(b"FROM changing").get_value(0, 0) == expected


def test_a_list_of_lists_is_also_taken_as_an_array(db):
    db.execute("CREATE TABLE grid (v INTEGER[][])")
    db.execute("INSERT INTO grid VALUES (%b), (%t)", [[[1, 2], [3, None]]] * 2)
    copy_in(db, "COPY grid FROM STDIN", b"{{1,2},{3,NULL}}\n[[1,2],[3,null]]\n")
    assert [json.loads(cell) for cell in cells(db, "FROM grid")] == [[[1, 2], [3, None]]] * 4


@pytest.mark.parametrize("size", [7, 70])
def test_a_cursor_keeps_every_type_while_other_statements_run(db, size):
    # Most rows are NULL, which takes its own way through the encoder.
    query = "SELECT t.* FROM range(140) LEFT JOIN test_all_types() t ON range % 6 = 0 AND bool ORDER BY range"
    expected = table_of(run(db, query))
    with db.transaction():
        db.execute(f"DECLARE everything CURSOR FOR {query}")
        fetched = []
        while rows := table_of(run(db, f"FETCH {size} FROM everything")):
            fetched += rows
            db.execute("SELECT 1")
    assert fetched == expected


def table_of(result):
    return [[result.get_value(row, column) for column in range(result.nfields)] for row in range(result.ntuples)]
