"""A view over files matches their columns by name, rounds no value, and never turns numbers or dates into text."""

import re
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.support.checks import fails, last_method, one, rows

SALES = "shop,amount\nquay,100\nlane,9\n"
SOLD = [("quay", 100), ("lane", 9)]
SALES_BY_FORMAT = {
    "csv": SALES,
    "json": '{"shop": "quay", "amount": 100}\n{"shop": "lane", "amount": 9}\n',
    "parquet": "FROM (VALUES ('quay', 100), ('lane', 9)) t(shop, amount)",
}


class Folder:
    """Files, and the view `v` over them."""

    def __init__(self, db, path):
        self.db, self.path = db, path
        path.mkdir()

    def write(self, name, content):
        """The content of a Parquet file is given as a query."""
        if name.endswith(".parquet"):
            duckdb.connect().execute(f"COPY ({content}) TO '{self.path / name}'")
        else:
            (self.path / name).write_text(content, newline="")

    def define(self, query, clauses="REFRESH POLICY INCREMENTAL"):
        self.db.execute(f"CREATE MATERIALIZED VIEW v {clauses} AS {query.replace('@', str(self.path))}")

    def start(self, format_, content, options=""):
        self.write(f"m.{format_}", content)
        self.define(f"FROM read_{format_}('@/*.{format_}'{options})")

    def holds(self, expected):
        assert Counter(map(repr, rows(self.db, "FROM v"))) == Counter(map(repr, expected))

    def refreshes_to(self, expected):
        """Checks an ordinary run and a full one, and gives the method of the first."""
        self.db.execute("REFRESH MATERIALIZED VIEW v")
        method = last_method(self.db, "v")
        self.holds(expected)
        self.db.execute("REFRESH MATERIALIZED VIEW v FULL")
        self.holds(expected)
        return method

    def refuses(self, sqlstate, message):
        before = rows(self.db, "FROM v")
        for how in ("", "FULL"):
            with fails(sqlstate, re.escape(message)):
                self.db.execute(f"REFRESH MATERIALIZED VIEW v {how}")
            self.holds(before)


@pytest.fixture
def folder(db, database, shared_server):
    return Folder(db, shared_server.data / database.dbname)


@pytest.mark.parametrize(
    ("name", "content", "added"),
    [
        ("z.csv", "amount,shop\n5,mill\n", [("mill", 5)]),
        ("a.csv", "Takings\r\n\r\nAMOUNT;Shop\r\n5;mill\r\n", [("mill", 5)]),
        ("z.csv", "Report\nof May, 2024\n\nSHOP,AMOUNT\nmill,5\n", [("mill", 5)]),
        ("z.csv", "   \n[Shop],Amount:\nmill,5\n", [("mill", 5)]),
        ("z.csv", "shop,amount\nmill,5\nmill,6\nTotal,11\n", [("mill", 5), ("mill", 6)]),
        ("z.csv", "shop,amount\nShell,5\nTotal,6\n", [("Shell", 5), ("Total", 6)]),
        ("z.csv", "shop,amount\nShell,0\nTotal,0\n", [("Shell", 0), ("Total", 0)]),
        ("z.csv", "shop,amount\n,\nmill,5\n,6\n,\n", [("mill", 5), (None, 6)]),
        ("z.csv", 'amount, shop\n5, mill\n, "a, b"\n6, \n', [("mill", 5), ("a, b", None), (None, 6)]),
        ("z.csv", 'amount, shop\n5, mill\n7,"a, b"\n6, \n', [("mill", 5), ("a, b", 7), (None, 6)]),
        ("z.csv", "amount,shop\n5, mill\n", [(" mill", 5)]),
        ("z.csv", "shop,amount\n12,\n", [("12", None)]),
        ("z.csv", "shop\nmill\n", [("mill", None)]),
        ("z.csv", "shop,amount\n", []),
        ("z.csv", "", []),
        ("z.json", '[{"Amount": 5, "shop": "mill"}]', [("mill", 5)]),
        ("z.json", '{"shop": "mill", "amount": null}', [("mill", None)]),
        ("z.json", "[]", []),
        ("z.parquet", "SELECT 5::TINYINT AS amount, 'mill' AS shop", [("mill", 5)]),
        ("z.parquet", "SELECT 'mill' AS shop, NULL::VARCHAR AS amount", [("mill", None)]),
    ],
)
def test_files_are_matched_by_column_name(folder, name, content, added):
    format_ = name[2:]
    folder.start(format_, SALES_BY_FORMAT[format_])
    folder.write(name, content)
    method = (
        folder.refreshes_to(SOLD + added) if name[0] == "z" else folder.refreshes_to([(n, s) for s, n in SOLD + added])
    )
    assert method == ("incremental" if name[0] == "z" else "full")


@pytest.mark.parametrize(
    ("format_", "content", "number"),
    [
        ("csv", "shop,amount,note\n" + "x,0,\n" * 30_000 + "mill,2.6,late\n", float),
        ("json", '{"amount": 0}\n' * 30_000 + '{"shop": "mill", "amount": 2.6, "note": "late"}', float),
        ("parquet", "SELECT 'mill' AS shop, 2.6 AS amount, 'late' AS note", Decimal),
    ],
    ids=["csv", "json", "parquet"],
)
def test_new_data_may_add_a_column_and_widen_a_number(folder, format_, content, number):
    folder.write(f"m.{format_}", SALES_BY_FORMAT[format_])
    folder.define(f"FROM '@/*.{format_}' WHERE amount > 0")
    folder.write(f"z.{format_}", content)
    folder.refreshes_to(
        [("quay", number("100.0"), None), ("lane", number("9.0"), None), ("mill", number("2.6"), "late")]
    )


@pytest.mark.parametrize(
    ("name", "content", "value"),
    [
        ("z.csv", "shop,amount\nmill,5\nmill,n/a\n", "n/a"),
        ("a.csv", 'shop,amount\nmill,"1,250"\n', "1,250"),
        ("m.csv", SALES + "x,1\n" * 30_000 + "mill,n/a\n", "n/a"),
        ("z.csv", "shop,amount\nmill,5\nmill,007\n", "007"),
        ("z.csv", "shop,amount\nmill,true\n", "true"),
        ("z.csv", "shop,amount\nmill,5e-1\nmill,9007199254740993\n", "9007199254740993"),
        ("z.csv", f"shop,amount\nmill,90071992547409.93\nmill,0.{'0' * 30}1\n", "90071992547409.93"),
        ("z.json", '{"shop": "\\":1.123456789012345677", "amount": 1.123456789012345678}', "1.123456789012345678"),
        ("z.json", '[{"amount": 1e-400}]', "1e-400"),
        ("z.json", '{"amount": 5}\n{"amount": "n/a"}', "n/a"),
        ("z.parquet", "SELECT 'n/a' AS amount", "n/a"),
    ],
    ids=lambda each: each[:20],
)
def test_a_value_that_does_not_fit_fails_the_run(folder, db, name, content, value):
    format_ = name[2:]
    folder.start(format_, SALES_BY_FORMAT[format_])
    folder.write(name, content)
    folder.refuses("22P02", f'{name}" has "{value}" in column "amount"')
    (folder.path / name).unlink()
    folder.write(f"m.{format_}", SALES_BY_FORMAT[format_])
    folder.refreshes_to(SOLD)


@pytest.mark.parametrize(("format_", "line"), [("csv", "{}\n"), ("json", '{{"n": {}}}\n')])
def test_what_programs_print_for_a_double_is_read_as_that_double(folder, format_, line):
    doubles = [0.1, 0.1 + 0.2, 1 / 3, -1700000000000.1234, 2.0**70, 5e-324, 1.7976931348623157e308]
    texts = [form.format(each) for each in doubles for form in ("{!r}", "{:.17g}", "{:.18e}", "{:.40e}")]
    texts += ["0.50000000000000000000", "0.12345678901234567"]
    folder.start(format_, "n\n" * (format_ == "csv") + "".join(map(line.format, texts)))
    folder.holds([(float(text),) for text in texts])


@pytest.mark.parametrize(
    ("texts", "options", "scale"),
    [
        (["0.5", "9007199254740993"], "", 1),
        (["-90071992547409.93"], "", 2),
        (["0.33333333333333333333", "12.5"], "", 20),
        (["12.345.678.901.234.567,89"], ", decimal_separator = ',', thousands = '.'", 2),
    ],
)
def test_a_long_number_makes_its_csv_column_decimal(folder, db, texts, options, scale):
    folder.start("csv", "k;N\na;7\n", options)
    folder.write("z.csv", "n;k\n" + "".join(f"{text};b\n" for text in texts))
    db.execute("REFRESH MATERIALIZED VIEW v")
    folder.write("zz.csv", "k;n\nc;8\n")
    db.execute("REFRESH MATERIALIZED VIEW v")
    assert last_method(db, "v") == "incremental"
    plain = (text.replace(".", "").replace(",", ".") if options else text for text in ["7", *texts, "8"])
    assert sorted(rows(db, "SELECT n FROM v")) == sorted((Decimal(text),) for text in plain)
    assert rows(db, "SELECT DISTINCT typeof(n) FROM v") == [(f"DECIMAL(38,{scale})",)]


def test_a_long_json_fraction_is_exact_once_its_type_is_given(folder, db):
    with fails("22P02", 'has "12345678901234567.89" in column "n", which DOUBLE would round'):
        folder.start("json", '{"n": 12345678901234567.89}')
    folder.start("json", '{"n": 12345678901234567.89}', ", columns = {n: 'DECIMAL(38, 2)'}")
    assert one(db, "SELECT n FROM v") == Decimal("12345678901234567.89")


def test_numbers_stay_numbers_after_a_restart(start_server):
    server = start_server()
    with server.connect() as db:
        folder = Folder(db, server.data / "in")
        folder.write("m.csv", SALES)
        folder.define("SELECT sum(amount) FROM '@/*.csv'")
    folder.write("m.csv", "shop,amount\nmill,n/a\n")
    server.restart()
    with server.connect() as folder.db:
        folder.refuses("22P02", 'm.csv" has "n/a" in column "amount", which holds numbers')


def test_the_first_file_decides_for_a_new_view(folder):
    folder.write("z.csv", "shop,amount\nmill,n/a\n")
    with fails("22P02", 'z.csv" has "n/a"'):
        folder.start("csv", SALES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", SALES + "mill,n/a\n", 'has "n/a" in column "amount", which holds numbers'),
        ("m.csv", SALES + 'mill,"1,250"\n', 'has "1,250" in column "amount"'),
        ("m.csv", "id,amount\n1,5\n2,6\nTotal,11\n", 'has "Total" in column "id"'),
        ("m.csv", "n,day\n1,2024-03-05\n2,-\n", 'has "-" in column "day", which holds dates'),
        ("m.json", '{"amount": 5}\n{"amount": "n/a"}', 'has "n/a" in column "amount"'),
    ],
)
def test_a_stray_value_in_the_only_file_does_not_make_its_column_text(folder, name, content, message):
    with fails("22P02", message):
        folder.start(name[2:], content)


def test_text_that_only_resembles_numbers(folder):
    folder.start("csv", "zip,size,note\n00501,8,n/a\n10001,XL,-\nn/a,n/a,n/a\n")
    folder.holds([("00501", "8", "n/a"), ("10001", "XL", "-"), ("n/a", "n/a", "n/a")])


def test_a_parquet_timestamp_out_of_range_is_named(folder):
    folder.start("parquet", "SELECT TIMESTAMP '2024-01-01' AS t")
    parquet.write_table(pa.table({"t": pa.array([2**62], pa.timestamp("ms"))}), folder.path / "z.parquet")
    folder.refuses("22008", 'z.parquet" has a value in column "t" that is out of range for TIMESTAMP')


def test_text_stays_text_and_an_empty_column_has_no_type_yet(folder):
    folder.start("csv", "code,n\nA1,\n")
    folder.write("a.csv", "code,n\n1.50,7\n")
    folder.refreshes_to([("A1", None), ("1.50", 7)])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (", nullstr = 'n/a'", [*SOLD, ("mill", None)]),
        (", ignore_errors = true", SOLD),
        (", types = {amount: 'TEXT'}", [("quay", "100"), ("lane", "9"), ("mill", "n/a")]),
        (", types = ['TEXT', 'TEXT']", [("quay", "100"), ("lane", "9"), ("mill", "n/a")]),
        (", all_varchar = true", [("quay", "100"), ("lane", "9"), ("mill", "n/a")]),
        (", header = true, columns = {s: 'TEXT', a: 'TEXT'}", [("quay", "100"), ("lane", "9"), ("mill", "n/a")]),
    ],
)
def test_the_options_of_the_query_win(folder, options, expected):
    folder.start("csv", SALES, options)
    folder.write("z.csv", "shop,amount\nmill,n/a\n")
    assert folder.refreshes_to(expected) == "incremental"


def test_values_inside_json_objects_and_arrays(folder):
    folder.write("m.json", '{"items": [{"n": 1}], "extra": {}}')
    folder.define("SELECT items[1].n, items::VARCHAR, extra::VARCHAR FROM '@/*.json'")
    folder.write("y.json", '{"items": [{"n": 2.5, "m": 1}], "extra": {"k": 1}}\n{"items": []}')
    folder.refreshes_to(
        [(1.0, "[{'n': 1.0, 'm': NULL}]", "{'k': NULL}"), (2.5, "[{'n': 2.5, 'm': 1}]", "{'k': 1}"), (None, "[]", None)]
    )
    folder.write("z.json", '{"items": [{"n": "few"}]}')
    folder.refuses("22P02", 'z.json" has "few" in column "items[].n"')


@pytest.mark.parametrize(("content", "expected"), [("[1, 2]", [(1,), (2,)]), ('{"a": 1, "A": 2}', [(1, 2)])])
def test_json_whose_columns_duckdb_names(folder, content, expected):
    folder.start("json", content)
    folder.write("z.json", content)
    assert folder.refreshes_to(expected * 2) == "incremental"


@pytest.mark.parametrize(("format_", "shape"), [("csv", "d\n{}\n"), ("json", '{{"d": "{}"}}')])
def test_dates_are_read_in_one_order_and_stay_dates(folder, format_, shape):
    with fails("22007", f'm.{format_}" has "01-02-2024" in column "d", which fits more than one date order'):
        folder.start(format_, shape.format("01-02-2024"))
    folder.write(f"n.{format_}", shape.format("02-13-2024"))
    folder.start(format_, shape.format("01-02-2024"))
    days = [(date(2024, 1, 2),), (date(2024, 2, 13),)]
    folder.holds(days)
    folder.write(f"o.{format_}", shape.format("03-04-2024"))
    folder.write(f"p.{format_}", shape.format("2024-05-06"))
    assert folder.refreshes_to([*days, (date(2024, 3, 4),), (date(2024, 5, 6),)]) == "incremental"
    folder.write(f"z.{format_}", shape.format("13-02-2024"))
    folder.refuses("22007", f'z.{format_}" has "13-02-2024" in column "d"')
    folder.write(f"z.{format_}", shape.format("soon"))
    folder.refuses("22P02", f'z.{format_}" has "soon" in column "d", which holds dates')


def test_dates_widen_to_timestamps(folder):
    folder.start("csv", "d\n13/02/2024\n")
    folder.write("z.csv", "d\n2024-03-01 10:30:00\n")
    folder.refreshes_to([(datetime.fromisoformat("2024-02-13"),), (datetime.fromisoformat("2024-03-01 10:30"),)])


@pytest.mark.parametrize("options", ["", ", header = true", ", all_varchar = true"])
def test_a_header_with_blank_headings_is_not_a_row(folder, options):
    folder.start("csv", "name,,\nann,,\nbo,,\n", options)
    folder.write("x.csv", "name,,\n")
    folder.write("y.csv", "")
    folder.write("z.csv", "name,,\ncy,a,b\n")
    folder.refreshes_to([("ann", None, None), ("bo", None, None), ("cy", "a", "b")])


def test_a_title_padded_by_a_spreadsheet_is_skipped(folder):
    folder.start("csv", "Takings,,\n,,\nshop,amount,tip\nquay,100,1\n")
    folder.holds([("quay", 100, 1)])
    folder.write("z.csv", "Place,Money,\nshop,amount,tip\nlane,9,0\n")
    folder.refuses("22P04", "line 2 looks like its real header")


@pytest.mark.parametrize(
    "content",
    [
        'shop,amount\r\n"a ""b""",1\nz,4\r\n',
        'shop,amount\n"a ""b""",1\n  \nz,4\n \t',
        'Takings\n\r\n \nshop;amount\n"a ""b""";1\r\n  \r\nz;4\r\n',
        'shop,amount,\n"a ""b""",1,\nz,4,\n',
    ],
)
def test_untidy_lines_are_read_like_the_clean_file(folder, content):
    folder.start("csv", content)
    folder.write("z.csv", content)
    assert folder.refreshes_to([('a "b"', 1), ("z", 4)] * 2) == "incremental"


def test_a_bad_value_is_not_skipped_with_the_lines_of_spaces(folder):
    folder.start("csv", SALES, ", types = {amount: 'INTEGER'}")
    folder.write("z.csv", "shop,amount\nx,1\n  \ny,99999999999\n")
    folder.refuses("22P02", "z.csv")


def test_files_without_headers_are_matched_by_position(folder):
    folder.start("csv", "quay,100\nlane,9\n")
    folder.write("z.csv", "mill,5\n")
    assert folder.refreshes_to([*SOLD, ("mill", 5)]) == "incremental"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("mill,5\nmill,6\n", 'z.csv" seems to have no header'),
        ("shop,amount\nx,1\ny,2,3\nz,4\n", "Line: 3"),
        ("shop,amount\nx,1\ny\nz,4\n", "Line: 3"),
        ("shop,amount\nx,1\ny,2,3\n", "z.csv"),
        ("shop,amount\nx,1\n  \ny\nz,4\n", "without 2 fields: y"),
        ("shop,amount\r\nx,1\ny,2,3\r\nz,4\n", "without 2 fields: y,2,3"),
        ("shop,amount\rx,1\nz,4\r\n", "its line endings"),
        ("shop,2023,2024\nx,1,2\ny,3,4\n", "could be a header or a row"),
        ("shop,id,amount\nShell,1,40\nBP,2,10\nTotal,3,25\n", 'labelled "Total", but could also be data'),
        ("shop,amount,note\nx,1,a\nTotal,2,\n", 'labelled "Total", but has the sum of no column'),
    ],
)
def test_a_malformed_file_adds_no_columns(folder, content, message):
    folder.start("csv", SALES)
    folder.write("z.csv", content)
    folder.refuses("22P04", message)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT max(amount) FROM sales", 100),
        ("SELECT max(amount::DECIMAL(5, 1)) FROM sales WHERE now() IS NOT NULL", Decimal("100.0")),
        ("SELECT max(amount) FROM (SELECT *, filename AS f FROM '@/*.csv') WHERE f LIKE '%.csv'", 100),
        ("SELECT max(amount + ordinality) FROM read_csv('@/*.csv') WITH ORDINALITY", 101),
        ("SELECT sum(amount + tip)::INT FROM '@/*.csv'", 6),
    ],
)
def test_every_way_of_reading_the_files(folder, db, query, expected):
    folder.write("m.csv", SALES)
    db.execute(f"CREATE VIEW sales AS FROM '{folder.path}/*.csv'")
    folder.write("z.csv", "amount,shop,tip\n5,mill,1\n")
    folder.define(query, "")
    folder.refreshes_to([(expected,)])


def test_a_query_that_must_run_as_typed_fails_rather_than_misread(folder):
    folder.write("m.csv", SALES)
    folder.define("PIVOT '@/*.csv' ON shop USING max(amount)", "")
    folder.holds([(9, 100)])
    folder.write("z.csv", "amount,shop\n5,mill\n")
    folder.refuses("0A000", 'would not read column "amount"')


def test_files_that_arrive_before_the_first_load(folder, db):
    folder.write("m.csv", SALES)
    folder.define("FROM '@/*.csv' WITH NO DATA")
    folder.write("z.csv", "shop,amount,note\nmill,2.5,late\n")
    folder.refreshes_to([("quay", 100.0, None), ("lane", 9.0, None), ("mill", 2.5, "late")])
    assert one(db, "SELECT max(amount) FROM v") == 100
