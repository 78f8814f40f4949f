"""Each ordinary file gives the rows of the clean one, or is rejected with its cause."""

import gzip
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.files.helpers import file_states, loaded
from tests.support.checks import fails, notices, refresh, rows

COLUMNS = "(shop text, order_id int, amount numeric(8, 2), day date)"
CLEAN = "shop,order_id,amount,day\nnorth,1,2.50,2024-03-25\nsouth,2,4.25,2024-03-26\n"
ROWS = [("north", 1, Decimal("2.50"), date(2024, 3, 25)), ("south", 2, Decimal("4.25"), date(2024, 3, 26))]
HEADER, BODY = CLEAN.split("\n", 1)

SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs and CRLF": CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "byte order mark": "\ufeff" + CLEAN.rstrip(),
    "header case": "SHOP, Order ID,Amount,DAY\n" + BODY,
    "column order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "title": "Orders of March\n\nExported:,2024-04-01,by,Ann\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\nsouth", "\n,,,\n   \n\nsouth") + ",,,\n",
    "final separators": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,,6.75,\n\n",
    "extra columns": CLEAN.replace("\n", ",note,,\n") + "Total,,6.75,,,,\n",
    "spaces": CLEAN.replace(",", ", "),
    "day first": CLEAN.replace("2024-03-25", "25/03/2024"),
}
REJECTED = {
    "no header": (BODY, "no line names the source's columns"),
    "renamed": (CLEAN.replace("amount", "price"), 'lacks the column "amount", and has the column "price"'),
    "missing": ("shop;order_id;day\nnorth;1;2024-03-25\n", 'lacks the column "amount"'),
    "twice": (CLEAN.replace("\n", ",shop\n"), 'the column "shop" more than once'),
    "short line": (CLEAN + "west,3\n", 'missing data for column "amount" (line 4)'),
    "end marker": (CLEAN + "\\.\nwest,3,1,2024-03-27\n", "(line 4)"),
    "no value": (CLEAN.replace("4.25", "n/a"), 'line 3, column amount: "n/a"'),
    "either order": (CLEAN.replace("2024-03-25", "01/02/2024"), "DATEFORMAT"),
    "wrong total": (CLEAN + "Total,,7.00,\n", 'labelled "Total", but has the sum of no column (line 4)'),
    "encoding": (CLEAN.replace("north", "nörth").encode("cp1252"), "ENCODING 'WIN1252'"),
    "utf-16": (CLEAN.encode("utf-16"), "UTF-16"),
    "open quote": (CLEAN + '"west,3,1,2024-03-27\n', "unterminated"),
}


def rows_of(db, name, columns="* EXCLUDE (_file)"):
    return rows(db, f"SELECT {columns} FROM orders WHERE parse_filename(_file) = %s ORDER BY ALL", name)


def test_csv_files_as_people_save_them(db, inbox):
    inbox.create(COLUMNS, "*.csv*")
    same = {f"{name}.csv": text for name, text in SAME.items()} | {"packed.csv.gz": gzip.compress(CLEAN.encode())}
    rejected = {f"{name}.csv": each for name, each in REJECTED.items()}
    rejected["cut.csv.gz"] = (same["packed.csv.gz"][:-12], "damaged or incomplete")
    others = {"empty.csv": "", "header.csv": HEADER, "oil.csv": CLEAN + "Total,7,1.00,2024-03-27"}
    states = inbox.land(same | others | {name: text for name, (text, _) in rejected.items()})
    assert {name: rows_of(db, name) or states[name] for name in same} == dict.fromkeys(same, ROWS)
    assert {name: states[name] for name, (_, cause) in rejected.items() if cause not in str(states[name])} == {}
    assert [states[name] for name in others] == [0, 0, 3]
    assert len(loaded(db)) == 2 * len(same) + 3


def test_the_options_of_copy(db, inbox):
    db.execute("SET TIME ZONE 'Asia/Tokyo'")
    options = "HEADER false, NULL 'n/a', ENCODING 'WIN1252', DATEFORMAT '%d/%m/%Y'"
    inbox.create("(shop text, amount int, day date, at timestamptz)", options=options)
    db.execute("SET TIME ZONE 'UTC'")
    inbox.land({"a.csv": "café;n/a;01/02/2024;2024-02-01 09:00\n".encode("cp1252")})
    assert rows_of(db, "a.csv", 'shop, amount, day, hour("at")') == [("café", None, date(2024, 2, 1), 0)]


def test_a_column_of_zeros_makes_no_row_a_total(db, inbox):
    inbox.create()
    assert inbox.land({"oil.csv": "shop,amount\nShell,0\nTotal,0\n"}) == {"oil.csv": 2}


def test_a_row_that_adds_up_by_chance_is_not_left_out(db, inbox):
    inbox.create("(shop text, id int, amount int)")
    heard, start = notices(db), "shop,id,amount\nShell,1,40\n"
    files = {"id.csv": start + "BP,2,10\nTotal,3,25\n", "tie.csv": start + "Total,1,40\n"}
    states = inbox.land(files | {"sum.csv": start + "BP,2,10\nTotal,,50\n"})
    assert states["sum.csv"] == 2 and "line 4 of file" in heard[-1]
    assert all("could also be data" in states[name] for name in files)
    db.execute("ALTER SOURCE orders SET (TOTAL_ROW 'load')")
    assert file_states(db) == {"id.csv": 3, "tie.csv": 2, "sum.csv": 2}
    db.execute("ALTER SOURCE orders SET (TOTAL_ROW 'skip')")
    db.execute("REFRESH SOURCE orders FULL")
    assert file_states(db) == {"id.csv": 2, "tie.csv": 1, "sum.csv": 2}


def test_a_misspelt_json_key_is_refused(db, inbox):
    inbox.create("(shop text, amount int, items STRUCT(n int, tag text)[])", "*.json")
    line = '{"shop": "x", "amount": 1, "items": [{"n": 2, "tag": "a"}], "note": 0}\n'
    wrong = {"one.json": line + line.replace("amount", "amuont"), "all.json": line.replace("amount", "price")}
    states = inbox.land(wrong | {"inner.json": line.replace("tag", "tga"), "sparse.json": line + '{"note": 1}'})
    assert states["sparse.json"] == 2 and 'lacks "items[].tag" where it has "items[].tga"' in states["inner.json"]
    assert all('lacks "amount" where' in states[name] for name in wrong)
    db.execute("ALTER SOURCE orders SET (MISSING_KEYS 'null')")
    assert file_states(db) == {"one.json": 2, "all.json": 1, "inner.json": 1, "sparse.json": 2}


def test_a_large_file_with_a_total(db, inbox):
    inbox.create()
    text = "shop,amount\n" + f"{'s' * 100},1\n" * 130_000
    states = inbox.land({"good.csv": text + "TOTAL,130000\n", "bad.csv": text + "s,x\n"})
    assert states["good.csv"] == 130_000 and "line 130002" in states["bad.csv"]
    assert rows(db, "SELECT count(*) FROM orders") == [(130_000,)]


def test_undeclared_types_are_found_and_widened_and_lose_nothing(db, inbox):
    first = "Report;;;;\nshop;amount;day;zip;paid\nx;1;2024-03-25;00501;true\n"
    inbox.put({"0.csv": "junk\n", "a.csv": first, "b.csv": first.replace(";1;", ";n/a;")})
    inbox.create("")
    db.execute("CREATE MATERIALIZED VIEW totals AS SELECT sum(amount) FROM orders")

    def types():
        return " ".join(row[1] for row in rows(db, "DESCRIBE orders"))

    assert types() == "VARCHAR BIGINT DATE VARCHAR BOOLEAN VARCHAR"
    later = "shop,amount,day,zip,paid\ny,{},{},1,false\n"
    states = inbox.land({"c.csv": later.format("007", "2024-03-26"), "d.csv": later.format(2.6, "never")})
    assert 'has the column "note"' in inbox.land({"e.csv": later.replace("\n", ",note\n")})["e.csv"]
    assert '"n/a"' in states["b.csv"] and '"007"' in states["c.csv"] and isinstance(states["d.csv"], str)
    assert types() == "VARCHAR BIGINT DATE VARCHAR BOOLEAN VARCHAR"
    assert inbox.land({"d.csv": later.format(2.6, "2024-03-26 08:30")})["d.csv"] == 1
    assert loaded(db, "amount, day, zip") == [
        (1, datetime(2024, 3, 25), "00501"),
        (2.6, datetime(2024, 3, 26, 8, 30), "1"),
    ]
    refresh(db, "totals")


def test_widening_does_not_round_the_loaded_rows(db, inbox):
    inbox.put({"a.csv": "shop,amount\nx,9007199254740993\n"})
    inbox.create("")
    assert "would round the loaded value 9007199254740993" in inbox.land({"b.csv": "shop,amount\ny,0.5\n"})["b.csv"]


@pytest.mark.parametrize(("format_", "content"), [("csv", "amount\n{}\n"), ("json", '{{"amount": {}}}')])
def test_an_undeclared_double_takes_only_the_digits_that_it_keeps(db, inbox, format_, content):
    kept = ["0.30000000000000004", "1.000000000000000056e-01", "9007199254740992"]
    lost = ["12345678901234567.89", "1.123456789012345678", "9007199254740993"]
    inbox.put({f"{kept[0]}.{format_}": content.format(kept[0])})
    inbox.create("", f"*.{format_}")
    states = inbox.land({f"{text}.{format_}": content.format(text) for text in kept[1:] + lost})
    assert loaded(db, "amount") == sorted((float(text),) for text in kept)
    for text in lost:
        assert all(part in states[f"{text}.{format_}"] for part in (f'"{text}"', "column amount", "Declare"))


def test_declared_types_decide_what_becomes_of_a_long_json_fraction(db, inbox):
    long = "12345678901234567.89"
    inbox.create("(a numeric(38, 2), b STRUCT(c numeric(38, 2)[], d text), e float8, f text)", "*.json")
    states = inbox.land(
        {
            "good.json": f'{{"a": {long}, "b": {{"c": [{long}], "d": "x"}}, "e": {long}, "f": "{long}", "g": {long}}}',
            "text.json": f'{{"f": {long}}}',
            "flag.json": f'{{"a": {long}}} {{"a": true}}',
        }
    )
    assert loaded(db, "a, b.c[1], e, f") == [(Decimal(long), Decimal(long), float(long), long)]
    assert "would be rounded (column f)" in states["text.json"] and '"true" (column a)' in states["flag.json"]


def test_the_types_of_a_first_parquet_file_round_no_later_value(db, inbox):
    inbox.export("a.parquet", "SELECT 1.25 AS a, 0.5::FLOAT AS b, [1.5] AS c")
    inbox.create("", "*.parquet")
    inbox.export("b.parquet", "SELECT 1.2345 AS a, 0.123456789::DOUBLE AS b, [2.5] AS c")
    inbox.export("c.parquet", "SELECT 1.25 AS a, 0.5 AS b, [2.55] AS c")
    assert '"2.55" as it is (column c[])' in inbox.land({})["c.parquet"]
    assert loaded(db, "a, b") == [(Decimal("1.2345"), 0.123456789), (Decimal("1.25"), 0.5)]


def test_columns_are_not_taken_from_a_first_row_of_data(inbox):
    inbox.put({"a.csv": "x,1\ny,2\n"})
    with fails("22P04", "seems to have no header"):
        inbox.create("")


@pytest.mark.parametrize("columns", ["", "(shop text, amount bigint, item STRUCT(n bigint, tags text[]))"])
def test_json(db, inbox, columns):
    line = '{"shop": "x", "amount": 1, "item": {"n": 2, "tags": ["a"]}}\n'
    inbox.put({"lines.json": line})
    inbox.create(columns, "*.json")
    same = {
        "array.json": f"[{line}]",
        "case.json": line.replace("shop", "Shop"),
        "quoted.json": line.replace("1", '"1"'),
    }
    states = inbox.land(
        same
        | {"sparse.json": '{"shop": "y"}', "empty.json": "[]", "cut.json": line + line[:20], "bare.json": "[1, 2]"}
        | {"other.json": '{"a": 1}', "nested.json": line.replace("2", "2.5"), "text.json": line.replace("1", '"n/a"')}
        | {"extra.json": line.replace('{"shop', '{"note": 0, "shop')}
    )
    for name in ["lines.json", *same]:
        assert rows_of(db, name) == [("x", 1, {"n": 2, "tags": ["a"]})], states[name]
    assert rows_of(db, "sparse.json") == [("y", None, None)] and states["empty.json"] == 0
    assert "Malformed JSON" in states["cut.json"] and "not an object" in states["bare.json"]
    assert "lacks the columns" in states["other.json"] and "column item.n" in states["nested.json"]
    assert '"n/a" (column amount)' in states["text.json"]
    assert states["extra.json"] == (1 if columns else 'the file has the column "note", which the source does not')
    fraction = inbox.land({"fraction.json": line.replace("1", "2.6")})["fraction.json"]
    assert '"2.6"' in fraction if columns else rows_of(db, "fraction.json", "amount") == [(2.6,)]


def test_parquet(db, inbox):
    inbox.export(
        "a.parquet", "SELECT 'x' AS shop, 1 AS amount, uuid() AS id, 1::HUGEINT AS n, [TIMESTAMPTZ 'epoch'] AS t"
    )
    inbox.create("(shop text, amount int, id uuid)", "*.parquet")
    inbox.export("b.parquet", 'SELECT NULL::VARCHAR AS id, 2::DOUBLE AS "AMOUNT", 7 AS shop')
    inbox.export("fraction.parquet", "SELECT 'x' AS shop, 2.6 AS amount, uuid() AS id")
    inbox.export("narrow.parquet", "SELECT 'x' AS shop, 2 AS amount")
    far = {"shop": pa.array([2**62], pa.timestamp("ms")), "amount": [1], "id": [None]}
    parquet.write_table(pa.table(far), inbox / "far.parquet")
    states = inbox.land({"cut.parquet": (inbox / "a.parquet").read_bytes()[:-20]})
    assert loaded(db) == [("7", 2), ("x", 1)]
    assert '"2.6"' in states["fraction.parquet"] and 'lacks the column "id"' in states["narrow.parquet"]
    assert "magic bytes" in states["cut.parquet"] and 'column "shop" that is out of range' in states["far.parquet"]
    db.execute("DROP SOURCE orders")
    inbox.create("", "a*.parquet")
    assert rows_of(db, "a.parquet") == rows(db, f"FROM '{inbox}/a.parquet'")
