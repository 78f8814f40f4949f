"""In the dialect `postgres`, statements give a real PostgreSQL's rows, column names, types and errors."""

import json
import math
import random
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

HERE = Path(__file__).parent
FLOATS, NUMERIC, JSON = (700, 701), 1700, 114
SENT_AS = {1042: 25, 1043: 25, 1015: 1009}  # char and varchar are sent as text


def lines(name):
    return [line for line in (HERE / name).read_text().splitlines() if not line.startswith("--")]


@pytest.fixture(scope="module")
def pair(both):
    both[0].execute("SET sql_dialect = postgres")
    for connection in both:
        connection.execute("SET TimeZone = 'Europe/Oslo'")
        connection.execute((HERE / "tables.sql").read_text())
    return both


def answer(connection, statement, values=None):
    """Return the names, types and rows of a result as the server sent them, or the error."""
    try:
        result = connection.execute(statement, values, prepare=False).pgresult
    except psycopg.Error as error:
        return error
    columns = range(result.nfields)
    types = [SENT_AS.get(result.ftype(column), result.ftype(column)) for column in columns]
    rows = [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
    return [result.fname(column).decode() for column in columns], types, rows


def is_same(ours, theirs, oid):
    if ours is None or theirs is None or ours == theirs:
        return ours == theirs
    if oid == NUMERIC:
        ours, theirs = Decimal(ours.decode()), Decimal(theirs.decode())
        return abs(ours - theirs) <= Decimal("1e-10") * max(1, abs(theirs))
    if oid in FLOATS:
        return math.isclose(float(ours), float(theirs), rel_tol=1e-10, abs_tol=1e-10)
    return oid == JSON and json.loads(ours) == json.loads(theirs)


def differences(ours, theirs):
    if isinstance(ours, Exception) or isinstance(theirs, Exception):
        states = [getattr(each, "sqlstate", None) for each in (ours, theirs)]
        return [] if states[0] == states[1] else [f"{ours!r} is not {theirs!r}"]
    if len(ours[2]) != len(theirs[2]):
        return [f"{ours[2]} is not {theirs[2]}"]
    found = [
        f"column {at}: {mine} is not {other}"
        for part in (0, 1)
        for at, (mine, other) in enumerate(zip(ours[part], theirs[part], strict=True))
        if mine != other
    ]
    for rows in zip(ours[2], theirs[2], strict=True):
        cells = enumerate(zip(*rows, theirs[1], strict=True))
        found += [f"column {at}: {cell[0]} is not {cell[1]}" for at, cell in cells if not is_same(*cell)]
    return found


def assert_alike(pair, statement, values=None):
    ours, theirs = (answer(connection, statement, values) for connection in pair)
    assert getattr(theirs, "sqlstate", "22").startswith("22"), f"the case itself is wrong: {theirs}"
    assert not differences(ours, theirs), "\n".join(differences(ours, theirs))


@pytest.mark.parametrize("items", lines("expressions.sql"), ids=lambda text: text[:40])
def test_expressions(pair, items):
    assert_alike(pair, f"SELECT {items} FROM sale ORDER BY id")


def assert_script_alike(pair, name):
    found = [(line, differences(*(answer(each, line) for each in pair))) for line in lines(name)]
    assert not any(why for _, why in found), "\n".join(f"{line}\n  {why}" for line, why in found if why)


@pytest.mark.parametrize("name", ["statements.sql", "jsonb.sql", "varchar.sql", "bytes.sql", "writes.sql", "likes.sql"])
def test_statements(pair, name):
    assert_script_alike(pair, name)


@pytest.mark.parametrize("name", ["jsonb.sql", "bytes.sql", "likes.sql"])
def test_what_is_the_same_in_duckdbs_dialect(db, pg, name):
    assert_script_alike((db, pg), name)


@pytest.mark.parametrize(
    ("items", "values"),
    [
        ("units / %s, price / %s, %s / weight", (2, 3, 1.5)),
        ("units / %s, %s / units, price * %s", (Decimal("2.5"), Decimal("1.25"), Decimal("0.1"))),
        ("units / %s, note LIKE %s, note ILIKE '%%' || %s || '%%'", ("2", r"%j\_doe%", r"\_")),
        ("doc -> %s, doc ->> %s, doc ? %s, doc @> %s, doc = %s", ("k", "s", "t", '{"in": {"l": [10]}}', '{"k":3}')),
        ("unnest(%s::int[]), cardinality(%s::text[]), json_build_object('a', %s::text)", ([1, 2], ["a"], "b")),
        ("substr(shop, %s, %s), id = ANY(%s), date_trunc(%s, day), shop || %s", (0, 3, [1, 2], "month", "x")),
        ("regexp_replace(note, %s, '#'), note ~ %s", (r"\y(\d+|Ref)(\.\d+)?", "R|Ref")),
    ],
)
def test_parameters(pair, items, values):
    assert_alike(pair, f"SELECT {items} FROM sale WHERE id < 4 ORDER BY id", values)


def test_parameters_and_copy_are_rounded_and_checked_as_constants_are(pair):
    moments = [f"2024-01-01 00:00:00.{n * 137:06}+00" for n in range(40)]
    upsert = "INSERT INTO beat VALUES (%s, %s), (%s, DEFAULT) ON CONFLICT (id) DO UPDATE SET seen = excluded.seen"
    for each in pair:
        each.execute("CREATE TABLE pulse (id int PRIMARY KEY, seen timestamptz(3))")
        each.execute("CREATE TABLE beat (LIKE pulse INCLUDING ALL)", prepare=True)
        each.execute("CREATE MATERIALIZED VIEW beats AS SELECT id, seen FROM beat")
        each.cursor().executemany("INSERT INTO beat VALUES (%s, %s)", enumerate(moments))
        with each.cursor().copy("COPY beat FROM STDIN") as copy:
            for row in enumerate(moments, 100):
                copy.write_row(row)
        each.execute(upsert, (1, moments[9], 200))
        each.execute("INSERT INTO beat SELECT unnest(%s::int[]) ON CONFLICT (id) DO UPDATE SET seen = NULL", [[2, 300]])
        with pytest.raises(psycopg.errors.CardinalityViolation):
            each.execute(upsert, (3, moments[9], 3))
        each.execute("REFRESH MATERIALIZED VIEW beats")
    assert_alike(pair, "SELECT * FROM beats ORDER BY id")


@pytest.mark.parametrize(
    "first",
    [
        "(DEFAULT, 0, 7 / 2, 'ab', '{\"b\":1,\"a\":2}', 'Jan 5 2020', '2020-01-01 00:00:00.1236+00', '{1}')",
        "(DEFAULT, 0, 1, 'a', NULL, '01/02/03'::date, '2020-01-01 10:00 EST'::timestamptz, NULL)",
        "(DEFAULT, 0, 1, 'long', NULL, NULL, NULL, NULL)",
        "(DEFAULT, '1.7', 1, 'a', NULL, NULL, NULL, NULL)",
        "(DEFAULT, 1, 1, 'a', NULL, NULL, NULL, NULL)",
        "(5, 0, 1, 'a', NULL, NULL, NULL, NULL)",
    ],
    ids=["converted", "cast", "too long", "no integer", "repeated key", "identity"],
)
def test_every_row_of_a_long_list_is_translated_and_checked(pair, first):
    for each in pair:
        each.execute("""
            DROP TABLE IF EXISTS many; CREATE TABLE many (id int GENERATED ALWAYS AS IDENTITY, k int PRIMARY KEY,
                n numeric(5, 1), code varchar(2), doc jsonb, day date, seen timestamptz(3), sizes int[])""")
    rows = [f"(DEFAULT, {k}, 1, 'a', NULL, '2020-01-02'::date, NULL, NULL)" for k in range(1, 50)]
    values = ", ".join([*rows[:5], first, *rows[5:]])
    for statement in f"INSERT INTO many VALUES {values} ON CONFLICT (k) DO UPDATE SET n = 0", "TABLE many ORDER BY k":
        assert not differences(*(answer(each, statement) for each in pair))


def test_rows_and_nested_arrays_in_binary_and_in_bulk(pair):
    query = """SELECT ROW(n, 'a b'::text, ARRAY[n]), ARRAY[[n, NULL], [2, 3]], n::char(4), s
        FROM generate_series(1, 60) n, (SELECT 1 AS a) s ORDER BY n"""
    for binary in False, True:
        ours, theirs = (each.execute(query, binary=binary).fetchall() for each in pair)
        assert ours == theirs

    def copied(connection):
        with connection.cursor().copy(f"COPY ({query}) TO STDOUT") as copy:
            return b"".join(copy)

    assert copied(pair[0]) == copied(pair[1])


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT substring('1.5' FROM '\\d+|\\d+\\.\\d+')",
        "SELECT substring('foo' FROM '.*?o.*')",
        "SELECT regexp_split_to_array('a b', ' *')",
        "SELECT (ARRAY[[1, 2], [3, 4]])[1:2][1:1]",
        'SELECT a FROM (SELECT 1 AS "A", 2 AS a) q',
        "WITH u AS (UPDATE shop SET staff = 0 RETURNING name) SELECT sum(staff) FROM shop",
        "CREATE TABLE rounded (seen time(2))",
        "WITH s AS (SELECT staff FROM shop), d AS (DELETE FROM shop) SELECT count(*) FROM s",
        "WITH i AS (INSERT INTO shop VALUES ('east') RETURNING staff) SELECT count(*) FROM shop",
        "CREATE TEMP TABLE keyed (doc jsonb PRIMARY KEY); INSERT INTO keyed VALUES ('[1]'), ('[1.0]')",
        "CREATE TEMP TABLE keyed (doc jsonb); CREATE UNIQUE INDEX ON keyed (doc); INSERT INTO keyed SELECT '1.50'",
        "SELECT 1 FROM sale a JOIN sale b USING (doc)",
        "SELECT wait::interval day FROM sale",
        "SELECT string_agg(raw, '') FROM sale",
        "SELECT json_object('{a}', '{1}')",
        "SELECT DISTINCT ON (shop) shop, unnest(sizes) FROM sale",
        "SELECT (repeat('[', 26) || repeat(']', 26))::json -> 0",
        "SELECT 1 FROM sale NATURAL JOIN (SELECT '1.0'::jsonb AS doc) b",
    ],
)
def test_what_would_differ_is_refused(pair, statement):
    assert answer(pair[0], statement).sqlstate == "0A000"


def test_a_pattern_that_is_a_parameter_is_refused_as_a_constant_is(pair):
    assert answer(pair[0], "SELECT regexp_replace('1.5', %s, '')", [r"\d+|\d+\.\d+"]).sqlstate == "0A000"


def test_a_regular_expression_that_is_accepted_has_postgresqls_matches(pair):
    chance, accepted = random.Random(0), 0
    texts = "ARRAY['abcab', 'aabbc', 'cba', 'ababab', 'bbca', 'acb']"
    for _ in range(40):
        parts = (chance.choice(["a", "b", ".", "(a|ab)", "(b|.c)", "(ab)"]) for _ in range(3))
        pattern = "".join(each + chance.choice(["", "", "*", "+", "?", "*?"]) for each in parts)
        query = f"SELECT regexp_replace(x, '{pattern}', '<\\&>') FROM unnest({texts}) x"
        ours, theirs = (answer(connection, query) for connection in pair)
        accepted += (is_accepted := getattr(ours, "sqlstate", None) != "0A000")
        assert not (is_accepted and differences(ours, theirs)), pattern
    assert accepted >= 15


def test_postgres_fdw_gets_the_rows_that_it_would_find_itself(pair):
    ours, theirs = pair
    theirs.execute(f"""
        CREATE EXTENSION postgres_fdw; CREATE SCHEMA far;
        CREATE SERVER pond FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '127.0.0.1', port '{ours.info.port}', dbname '{ours.info.dbname}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER pond;
        IMPORT FOREIGN SCHEMA public LIMIT TO (sale) FROM SERVER pond INTO far""")
    for query in (
        r"SELECT id FROM {} WHERE note LIKE '%j\_doe%' OR units / 2 = 2 ORDER BY id",
        "SELECT id FROM {} WHERE round(price / 2, 2) = 3.53 OR substr(shop, -1) = 'north' ORDER BY price DESC, id",
        "SELECT id FROM {} WHERE id = ANY ('{{1,2,4}}') AND tags @> ARRAY['red'] AND day - date '2023-01-01' < 99",
        "SELECT units / 5, sum(units), round(avg(price), 3) FROM {} GROUP BY 1 ORDER BY 1 DESC",
    ):
        assert not differences(*(answer(theirs, query.format(table)) for table in ("far.sale", "sale"))), query
    theirs.execute("SELECT postgres_fdw_disconnect_all()")


# For each type: its columns and constants, and then its expressions, in which a name in braces stands for a type.
GRAMMAR = {
    "int": (
        ["units", "small", "id", "3", "(-2)", "0", "17"],
        "({int} + {int});({int} - {int});({int} * {int});({int} / {int});({int} % {int});abs({int});length({text});"
        "({numeric})::int;strpos({text}, {text});coalesce({int}, {int});nullif({int}, {int});({date} - {date});"
        "CASE WHEN {bool} THEN {int} ELSE {int} END;greatest({int}, {int});sizes[{int}];array_length(sizes, {int})",
    ),
    "numeric": (
        ["price", "rate", "2.5", "0.125", "(-10.75)"],
        "({numeric} + {numeric});({numeric} - {int});({numeric} * {numeric});({numeric} / {int});({int} / {numeric});"
        "({numeric} / {numeric});round({numeric}, 2);({int})::numeric;coalesce({numeric}, {numeric});abs({numeric});"
        "extract(month FROM {date});CASE WHEN {bool} THEN {numeric} ELSE {int} END;least({numeric}, {numeric})",
    ),
    "float": (
        ["weight", "0.5::float8"],
        "({float} / {int});({float} * {numeric});round({float});floor({int});({int} - {float});sqrt({float});"
        "date_part('doy', {date});({numeric})::float8;sign({float})",
    ),
    "text": (
        ["shop", "note", "'o'", "''", "'a_b'"],
        "({text} || {text});({text} || {int});substr({text}, {int});substr({text}, {int}, {int});left({text}, {int});"
        "right({text}, {int});upper({text});initcap({text});btrim({text});lpad({text}, {int} % 20, {text});"
        "split_part({text}, {text}, {int});replace({text}, {text}, {text});concat({text}, {bool}, {int});"
        "({bool})::text;({text})::varchar(3);to_char({date}, 'DD Mon YYYY');(doc ->> 's');"
        "translate({text}, 'no', {text})",
    ),
    "bool": (
        ["is_open", "true"],
        "({int} < {int});({numeric} >= {int});({text} = {text});({text} LIKE '%\\_%');({bool} AND {bool});(NOT {bool});"
        "(({int}, {text}) < ({int}, {text}));(({int}, {numeric}) IS NOT NULL);({int} IN ({int}, {int}));"
        "({int} BETWEEN SYMMETRIC {int} AND {int});({text} SIMILAR TO '%(o|a)_%');({date} > {date})",
    ),
    "date": (["day", "date '2024-12-30'"], "({date} + {int});date_trunc('month', {date})::date;({date} + wait)::date"),
}


def expression(chance, kind, depth):
    leaves, forms = GRAMMAR[kind]
    if depth == 0 or chance.random() < 0.15:
        return chance.choice(leaves)
    first, *rest = chance.choice(forms.split(";")).split("{")
    holes = (each.split("}") for each in rest)
    return first + "".join(expression(chance, inner, depth - 1) + after for inner, after in holes)


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(pair, seed):
    """An error is allowed where PostgreSQL answers, but rarely. Which of two errors comes first is not defined."""
    chance, refused, wrong, count = random.Random(seed), [], [], 75
    for _ in range(count):
        statement = f"SELECT {expression(chance, chance.choice(list(GRAMMAR)), 3)} FROM sale ORDER BY id"
        ours, theirs = (answer(connection, statement) for connection in pair)
        if isinstance(theirs, Exception):
            continue  # either system may skip a failing part whose value is not needed
        if found := differences(ours, theirs):
            (refused if isinstance(ours, Exception) else wrong).append(f"{statement}\n  {found}")
    assert not wrong, "\n".join(wrong)
    assert len(refused) <= count // 20, "\n".join(refused)
