"""The types that PostgreSQL has are read as it reads them, and written byte for byte as it writes them."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import psycopg
import pytest

from tests.codecs.raw import BINARY, TEXT, cells, copy_in, copy_out, run
from tests.codecs.samples import SAMPLES, usual_values


@pytest.fixture(scope="module", autouse=True)
def _zone(both):
    for connection in both:
        connection.execute("SET TimeZone = 'America/New_York'")


def fill(connection, type_name, values):
    connection.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (n INTEGER, v {type_name})")
    with connection.cursor().copy("COPY t FROM STDIN") as copy:
        for number, value in enumerate(values):
            copy.write_row((number, None if value is None else str(value)))


@pytest.mark.parametrize("kind", ["usual", "nulls", "edges"])
@pytest.mark.parametrize("name", SAMPLES)
def test_results_and_copy(both, name, kind):
    db, pg = both
    sample = SAMPLES[name]
    usual = usual_values(sample)
    sparse = [value if index % 7 == 1 else None for index, value in enumerate(usual)]
    values = {"usual": usual, "nulls": sparse, "edges": [*sample.edges, None, *usual]}[kind]
    fill(db, sample.ours, values)
    fill(pg, sample.theirs, values)
    query = "SELECT v FROM t ORDER BY n"
    ours, theirs = run(db, query), run(pg, query)
    assert (ours.ftype(0), ours.fsize(0), ours.fmod(0)) == (theirs.ftype(0), theirs.fsize(0), theirs.fmod(0))
    for format_ in TEXT, BINARY:
        expected = cells(pg, query, format_)
        assert cells(db, query, format_) == expected
        # Few rows are encoded value by value, and many by column.
        assert cells(db, f"{query} LIMIT 45", format_) == expected[:45]
    for format_name in "text", "csv", "binary":
        unload = f"COPY (SELECT * FROM t ORDER BY n) TO STDOUT (FORMAT {format_name})"
        data = copy_out(pg, unload)
        assert copy_out(db, unload) == data
        db.execute("DELETE FROM t")
        assert copy_in(db, f"COPY t FROM STDIN (FORMAT {format_name})", data) == len(values)
        assert cells(db, query, BINARY) == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_parameters(both, name):
    db, pg = both
    sample = SAMPLES[name]
    oid = run(pg, f"SELECT NULL::{sample.theirs}").ftype(0)
    for value in [*sample.edges, *usual_values(sample, 4)]:
        text = str(value).encode()
        expected = cells(pg, f"SELECT $1::{sample.theirs}", BINARY, [text])
        for oids, format_, data in ([0], TEXT, text), ([oid], TEXT, text), ([oid], BINARY, expected[0]):
            assert cells(db, f"SELECT $1::{sample.ours}", BINARY, [data], oids, format_) == expected, (value, oids)


def test_long_results_with_sparse_columns_among_full_ones(both):
    query = """
        SELECT CASE WHEN n % 11 = 0 THEN repeat('é', n::INTEGER % 70) END, n::INTEGER, NULL::INTEGER,
               CASE WHEN n % 13 = 0 THEN n::INTEGER END, n::TEXT, CASE WHEN n % 9000 = 0 THEN n::FLOAT8 END
        FROM generate_series(1, 150000) t(n)
    """
    for format_name in "text", "binary":
        ours, theirs = (copy_out(each, f"COPY ({query}) TO STDOUT (FORMAT {format_name})") for each in both)
        assert ours == theirs
    ours, theirs = (connection.execute(query).fetchall() for connection in both)
    assert ours == theirs


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "Europe/Amsterdam", "Australia/Lord_Howe", "Etc/GMT+3"])
def test_instants_are_shown_in_the_session_zone(db, pg, zone):
    for connection, name in (db, "TIMESTAMPTZ"), (pg, "timestamptz"):
        connection.execute(f"SET TimeZone = '{zone}'")
        fill(connection, name, usual_values(SAMPLES["timestamptz"]))
    assert cells(db, "SELECT v FROM t") == cells(pg, "SELECT v FROM t")


REFUSED = {
    "boolean": ["", "o", "2"],
    "smallint": ["32768", "1.5", "1e3", "0x10", "", "1_000", "٣"],
    "integer": ["0xFFFFFFFF", "1,000", "99999999999"],
    "real": ["1e39", "1e-50", "1,5"],
    "double": ["1e999", "1e-999", "", "1_0"],
    "money": ["1e13", "9999999999999.995", "1,50", "", ".", "-", "1" + "0" * 50, "$5"],
    "rate": ["1", "0.9995"],
    "bytea": [r"a\b"],
    "bits": ["012"],
    "uuid": ["123", "g" * 32],
    "json": ["{", "nope"],
    "date": ["2023-02-29", "0000-01-01", "2024-13-01", "", "soon"],
    "timestamp": ["2024-01-01 25:00", "2024-01-01 10:61"],
    "time": ["24:00:01", "noon"],
    "interval": ["", "1 fortnight", "3000000000 days"],
    "integers": ["{1.5}", "{1", "[1]", "{1,}", "{1}x"],
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_postgres_refuses_is_refused(both, name):
    db, pg = both
    sample = SAMPLES[name]
    for value in REFUSED[name]:
        states = []
        for connection, type_name in (pg, sample.theirs), (db, sample.ours):
            with pytest.raises(psycopg.DataError) as refusal:
                fill(connection, type_name, [*usual_values(sample, 70), value])
            assert "COPY t, line 71" in refusal.value.diag.context, value
            states.append(refusal.value.sqlstate)
        assert states[0] == states[1], value


@pytest.mark.parametrize(
    ("column", "stored", "parameter"),
    [("DECIMAL(5,2)", "1.23", b"1.234"), ("TIMESTAMP_S", "2024-01-01", b"2024-01-01 00:00:00.3")],
)
def test_a_parameter_is_not_rounded_to_the_column_that_it_is_compared_with(db, column, stored, parameter):
    fill(db, column, [stored])
    assert cells(db, "SELECT count(*) FROM t WHERE v = $1", values=[parameter]) == [b"0"]
    assert cells(db, "SELECT count(*) FROM t WHERE v < $1", values=[parameter]) == [b"1"]


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_a_batch_of_parameters_is_read_like_single_ones(db, placeholder):
    rows = [
        (n, Decimal(n) / 8, n / 8, [n, None], datetime(2024, 1, 1, tzinfo=UTC), timedelta(n, n), b"\\x%d" % n, str(n))
        for n in range(100)
    ]
    columns = "(a BIGINT, b DECIMAL(9,2), c DECIMAL(9,2), d INTEGER[], e TIMESTAMP, f INTERVAL, g BLOB, h TEXT)"
    db.execute(f"SET TimeZone = 'Asia/Tokyo'; CREATE TABLE batched {columns}; CREATE TABLE single {columns}")
    values = f"VALUES ({', '.join([placeholder] * 8)})"
    db.cursor().executemany(f"INSERT INTO batched {values}", rows)
    for row in rows:
        db.execute(f"INSERT INTO single {values}", row)
    assert db.execute("FROM batched").fetchall() == db.execute("FROM single").fetchall()
