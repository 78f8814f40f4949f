"""Rewriting PostgreSQL's spellings of the definitions that DuckDB can make in one statement."""

from collections.abc import Callable, Iterator

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.classifying.writes import object_word, skip_condition
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import Token, bracket_partners
from millpond_dialect.pipeline.dumps import table_as_defined
from millpond_dialect.postgres.columns import column_definitions
from millpond_dialect.postgres.sequences import read_sequence_options

# These tune how PostgreSQL stores rows, and change no result.
_STORAGE_PARAMETERS = ("fillfactor", "autovacuum_", "toast", "parallel_workers", "vacuum_", "deduplicate_items")


def respell_ddl(statement: Statement) -> Statement:
    """Return a definition in DuckDB's spelling, which is the same object if nothing needs replacing."""
    rule = _RULES.get(statement.command)
    if rule is None or statement.pipeline or (statement.command == "SELECT" and "into" not in statement.words):
        return statement
    try:
        text = apply_edits(statement.text, rule(statement.cursor()))
    except SqlError:
        return statement  # DuckDB, or the target that it is for, reports what is wrong with it
    return statement if text == statement.text else classify(text)


def _select_into(cursor: Cursor) -> Iterator[Edit]:
    """Rewrite `SELECT ... INTO name ...` as CREATE TABLE AS."""
    cursor.until("into", "unpivot", "pivot_longer")
    first = cursor.index
    if not cursor.accept("into") or cursor.tokens[first - 1].key in ("as", "."):
        return
    cursor.choose("local", "global")
    temporary = "TEMP " if cursor.choose("temp", "temporary") else ""
    cursor.accept("unlogged")
    cursor.accept("table")
    name = cursor.index
    cursor.object_name()
    yield Edit(0, 0, f"CREATE {temporary}TABLE {cursor.since(name)} AS ")
    yield Span.since(cursor, first).replaced_by("")


def _create_table(cursor: Cursor) -> Iterator[Edit]:
    yield from table_as_defined(cursor.text, cursor.tokens)
    cursor.accept("create")
    yield from _removed(cursor, "unlogged")
    yield from _stored_columns(cursor.tokens)
    for column in column_definitions(cursor.text, cursor.tokens):
        # A dump's column of these types keeps its text. The operators that search one do not exist.
        declared = Cursor(cursor.text, cursor.tokens, column[1])
        declared.accept("public", ".")
        if declared.accept("tsvector") or (declared.at("vector", "(") and declared.take() and declared.group()):
            yield Span.since(declared, column[1]).replaced_by("VARCHAR")
    cursor.until("with", "as")
    yield from _storage_parameters(cursor)


def _stored_columns(tokens: list[Token]) -> Iterator[Edit]:
    """Make each STORED generated column VIRTUAL. It then has the same values, computed when it is read."""
    for opening, closing in bracket_partners(tokens).items():
        is_generated = [token.key for token in tokens[opening - 3 : opening]] == ["generated", "always", "as"]
        if is_generated and closing + 1 < len(tokens) and (word := tokens[closing + 1]).key == "stored":
            yield Edit.of(word, word, "VIRTUAL")


def _create_index(cursor: Cursor) -> Iterator[Edit]:
    yield from table_as_defined(cursor.text, cursor.tokens)
    cursor.until("on")
    cursor.accept("on")
    yield from _only(cursor)
    cursor.accept_name()
    if cursor.accept("using", "hash"):
        yield Span.since(cursor, cursor.index - 2).replaced_by("")
    cursor.until("(")
    keys = cursor.bracketed(lambda: _index_key(cursor))
    first = cursor.index
    if cursor.accept("include") and cursor.group():  # It only saves PostgreSQL a look at the table.
        yield Span.since(cursor, first).replaced_by("")
    yield from _storage_parameters(cursor)
    first = cursor.index
    if condition := cursor.accept("where") and cursor.until():
        yield Span.since(cursor, first).replaced_by("")
    for key, whole in keys:
        # A partial index becomes one whose keys are NULL for the other rows, and so never equal.
        if condition or whole.tokens[-1].key.endswith("_pattern_ops"):
            yield whole.replaced_by(f"(CASE WHEN {condition} THEN {key} END)" if condition else key)


def _index_key(cursor: Cursor) -> tuple[str, Span]:
    """Read one key of an index. Return its column or expression, and its span with any operator class and order."""
    first = cursor.index
    key = cursor.until(",", "asc", "desc", "nulls", "text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops")
    cursor.until(",")
    return key or cursor.fail("a column or an expression"), Span.since(cursor, first)


def _alter_table(cursor: Cursor) -> Iterator[Edit]:
    yield from table_as_defined(cursor.text, cursor.tokens)
    cursor.accept("alter", "table")
    skip_condition(cursor)
    yield from _only(cursor)


def _truncate(cursor: Cursor) -> Iterator[Edit]:
    cursor.accept("truncate")
    cursor.accept("table")
    yield from _only(cursor)


def _create_sequence(cursor: Cursor) -> Iterator[Edit]:
    cursor.accept("create")
    object_word(cursor)
    skip_condition(cursor)
    cursor.accept_name()
    first = cursor.index
    options = read_sequence_options(cursor)
    if (span := Span.since(cursor, first)) and not options.name and options.restart is None:
        yield span.replaced_by(options.sql)


def _only(cursor: Cursor) -> Iterator[Edit]:
    """Remove ONLY before a table's name. It leaves out the tables that inherit from this one, and none can."""
    return _removed(cursor, "only")


def _removed(cursor: Cursor, word: str) -> Iterator[Edit]:
    if cursor.accept(word):
        yield Span.since(cursor, cursor.index - 1).replaced_by("")


def _storage_parameters(cursor: Cursor) -> Iterator[Edit]:
    """Remove a WITH list that holds nothing but storage parameters. Any other is left for DuckDB."""
    first = cursor.index
    if cursor.at("with", "("):
        cursor.expect("with")
        if all(each.lower().startswith(_STORAGE_PARAMETERS) for each in cursor.bracketed(lambda: cursor.until(","))):
            yield Span.since(cursor, first).replaced_by("")


_RULES: dict[str, Callable[[Cursor], Iterator[Edit]]] = {
    "SELECT": _select_into,
    "CREATE TABLE": _create_table,
    "CREATE INDEX": _create_index,
    "CREATE SEQUENCE": _create_sequence,
    "ALTER TABLE": _alter_table,
    "TRUNCATE TABLE": _truncate,
}
