"""pandas, and the two readers that go through binary COPY: ADBC and connectorx."""

from datetime import date, datetime
from decimal import Decimal

import connectorx
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
from adbc_driver_postgresql import dbapi as adbc

TABLE = pa.table(
    {
        "id": pa.array([1, -2], pa.int32()),
        "big": [2**40, None],
        "ratio": [0.1234567890123, None],
        "name": ["é\t'\"", None],
        "flag": [True, None],
        "day": [date(2020, 2, 29), None],
        "moment": [datetime(2020, 2, 29, 1, 2, 3, 456789), None],
        "raw": [b"\x00\xff", None],
    }
)


@pytest.mark.parametrize("method", [None, "multi"])
def test_pandas_writes_replaces_and_reads_a_table(database, method):
    frame = TABLE.drop_columns(["raw", "day", "flag"]).to_pandas()
    engine = sa.create_engine(database.url("postgresql+psycopg2"), poolclass=sa.NullPool)
    for _ in range(2):
        frame.to_sql("Frame", engine, if_exists="replace", method=method)
    read = pd.read_sql_table("Frame", engine, index_col="index").rename_axis(None)
    pd.testing.assert_frame_equal(read, frame, check_dtype=False, check_index_type=False)
    assert [len(chunk) for chunk in pd.read_sql('SELECT * FROM "Frame"', engine, chunksize=1)] == [1, 1]


def test_adbc_loads_and_reads_arrow(database):
    with adbc.connect(database.url()) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("t", TABLE)
        cursor.adbc_ingest("t", TABLE, mode="replace")
        connection.commit()
        cursor.execute("SELECT * FROM t")
        assert cursor.fetch_arrow_table() == TABLE
        cursor.execute("SELECT name FROM t WHERE id = $1", [1])
        assert cursor.fetchall() == [(TABLE["name"][0].as_py(),)]
        assert connection.adbc_get_table_schema("t") == TABLE.schema


def test_adbc_lists_the_same_objects_as_on_postgresql(shop, pg_shop):
    def objects(endpoint):
        with adbc.connect(endpoint.url()) as connection:
            listed = connection.adbc_get_objects(catalog_filter=endpoint.dbname, db_schema_filter="public").read_all()
        [catalog] = listed.to_pylist()
        tables = catalog["catalog_db_schemas"][0]["db_schema_tables"]
        for table in tables:
            table["table_constraints"].sort(key=lambda constraint: constraint["constraint_name"])
        return sorted(repr(table).replace(endpoint.dbname, "") for table in tables)

    assert objects(shop) == objects(pg_shop)


@pytest.mark.parametrize("protocol", ["binary", "cursor"])
def test_connectorx_reads_in_partitions(database, protocol):
    database.psql("CREATE TABLE t AS SELECT range::int AS id, 'n' || range AS name, 1.25 AS price FROM range(100)")
    options = {"partition_on": "id", "partition_num": 2, "protocol": protocol, "return_type": "arrow"}
    table = connectorx.read_sql(database.url(), "SELECT * FROM t", **options).sort_by("id")
    assert table.to_pylist() == [{"id": n, "name": f"n{n}", "price": Decimal("1.25")} for n in range(100)]
