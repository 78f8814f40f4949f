"""Keeps the mark of a column such as jsonb or varchar(n), which is in its default, through CREATE and ALTER TABLE."""

import re
from collections.abc import Iterator

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.span import Span
from millpond_dialect.postgres.columns import altered_columns, column_definitions, starts_default
from millpond_dialect.postgres.declared import JSONB, declared_type, length_limit, marked_default, read_default
from millpond_dialect.postgres.jsonb_text import jsonb_text
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.commands.writes.declared_columns import (
    PLAIN_NUMERIC,
    conversion_of,
    declared_columns,
    padded_columns,
    read_columns,
    traced_columns,
    with_padding,
)
from millpond_engine.commands.writes.rounding import refuse_rounded_default, refuse_rounded_file
from millpond_engine.duck import seam
from millpond_engine.duck.results import Values
from millpond_engine.query.postgres.clauses import default_value, outer_indexes, until, whole_span
from millpond_engine.query.postgres.relations import RelationColumn
from millpond_engine.query.postgres.storing import converted
from millpond_engine.store.transactor import Transactor

_STRING = re.compile(r"\(?'((?:[^']|'')*)'\)?")
_WITH_DATA = re.compile(r"\s+with\s+(no\s+)?data$", re.IGNORECASE)


def touches_declarations(transactor: Transactor, statement: Statement) -> bool:
    """Return whether a statement may make or change such a column, or load one from a file."""
    if statement.command not in ("CREATE TABLE", "ALTER TABLE", "COPY") or statement.pipeline or not statement.writes:
        return False
    names = [statement.writes[0].name]
    if "default" in statement.words and (
        PLAIN_NUMERIC in statement.text.upper().replace(" ", "")
        or any(column.type == PLAIN_NUMERIC for column in declared_columns(transactor, names[0]))
    ):
        return True
    if statement.command == "CREATE TABLE":
        names = [each.parts for each in statement.reads if each.names]
    if statement.command == "COPY":
        return any(conversion_of(column) for column in declared_columns(transactor, names[0]))
    lookup = padded_columns if transactor.is_postgres else declared_columns
    return "system" in statement.words or any(x.declared for name in names for x in lookup(transactor, name))


def with_declarations(transactor: Transactor, statement: Statement, values: Values) -> Iterator[Statement]:
    """Yield the statements to run in this one's place, in one transaction. Run each before asking for the next."""
    write = statement.writes[0]
    before = {fold(column.name): column for column in _columns(transactor, statement)}
    if statement.command == "COPY":
        yield statement
        refuse_rounded_file(transactor, statement, values)
        yield from _converting(statement, list(before.values()))
    elif statement.command == "ALTER TABLE":
        yield from _altering(transactor, statement, before)
    elif not (query := _query_of(statement)):
        yield classify(apply_edits(statement.text, _defaults(statement)))
    else:
        is_new = write.verb is Verb.REPLACE or not before or "exists" not in statement.words
        yield statement
        columns = traced_columns(transactor, query, _columns(transactor, statement)) if is_new else []
        for column in with_padding(transactor, query, columns) if transactor.is_postgres else columns:
            if column.declared:
                yield _set_default(statement, column)
    for column in _columns(transactor, statement):
        is_changed = fold(column.name) not in before or before[fold(column.name)].default != column.default
        if is_changed and column.type == PLAIN_NUMERIC and column.default:
            refuse_rounded_default(transactor, column.default)


def _columns(transactor: Transactor, statement: Statement) -> list[RelationColumn]:
    table = transactor.resolve(statement.writes[0].name)
    return read_columns(transactor, table) if table else []


def _query_of(create: Statement) -> str:
    whole = whole_span(create)
    return _WITH_DATA.sub("", Span(whole.whole, until(whole, "as").stop + 1, whole.stop).text)


def _definitions(statement: Statement) -> Iterator[tuple[str, str, Span]]:
    """Yield the folded name, the declared type and the tokens of each such column that a statement defines."""
    for column in column_definitions(statement.text, statement.tokens):
        span = Span(statement.cursor(), column.start, column.stop)
        if declared := declared_type(span.without_first(1).text):
            yield span.tokens[0].folded, declared, until(span, ";")


def _defaults(create: Statement) -> Iterator[Edit]:
    for _, declared, column in _definitions(create):
        keys = {column.whole.tokens[index].key for index in outer_indexes(column)}
        if start := next((index for index in outer_indexes(column) if starts_default(column.whole.tokens, index)), 0):
            value = default_value(Span(column.whole, start + 1, column.stop))
            yield value.replaced_by(_default(value.text, declared))
        elif "as" not in keys:  # A generated column can have no default.
            end = column.tokens[-1].end
            yield Edit(end, end, f" DEFAULT {_default(None, declared)}")


def _default(value: str | None, declared: str) -> str:
    """Return the marked default for a value, which is converted now if it is a constant."""
    value = read_default(value)[0]
    if constant := _STRING.fullmatch(value or ""):
        text, limit = constant[1].replace("''", "'"), length_limit(declared)
        value = quote_text(jsonb_text(text)) if declared == JSONB else value
        if limit is not None and len(text) > limit and not declared.endswith("]"):
            raise SqlError(State.STRING_DATA_RIGHT_TRUNCATION, f"the default is longer than {limit} characters")
    return marked_default(value, declared)


def _altering(transactor: Transactor, statement: Statement, before: dict[str, RelationColumn]) -> Iterator[Statement]:
    wanted = {name: declared for name, declared, _ in _definitions(statement) if name not in before}
    changed, is_needed = set(wanted), True
    for name, index in altered_columns(statement.tokens):
        wanted[name] = before[name].declared if name in before else ""
        if index:
            rest = Span(statement.cursor(), index, whole_span(statement).stop)
            wanted[name] = declared_type(rest.text)
            changed.add(name)
            # DuckDB refuses to change a type if anything depends on the table, even to the type that it has.
            is_needed = name not in before or not _is_same_type(transactor, rest, before[name].type)
    if is_needed:
        yield statement
    for column in _columns(transactor, statement):
        declared = wanted.get(fold(column.name), column.declared)
        if fold(column.name) in wanted and (declared or read_default(column.default)[1] or column.declared):
            column = column._replace(declared=declared)
            if fold(column.name) in changed and declared and _needs_converting(transactor, statement, column):
                yield from _converting(statement, [column])
            yield _set_default(statement, column)


def _is_same_type(transactor: Transactor, type_and_rest: Span, current: str) -> bool:
    if until(type_and_rest, "using", "collate").stop < type_and_rest.stop:
        return False
    [type_] = seam.bind(transactor.db.connection, f"SELECT CAST(NULL AS {type_and_rest.text})").types
    return str(type_) == current


def _table(statement: Statement) -> str:
    return quote_name(*statement.writes[0].name)


def _is_changed(column: RelationColumn) -> str:
    return f"{converted(quote_name(column.name), column.declared)} <> {quote_name(column.name)}"


def _needs_converting(transactor: Transactor, statement: Statement, column: RelationColumn) -> bool:
    return bool(transactor.db.query(f"SELECT 1 FROM {_table(statement)} WHERE {_is_changed(column)} LIMIT 1"))


def _converting(statement: Statement, columns: list[RelationColumn]) -> Iterator[Statement]:
    """Yield the updates that convert what is already in these columns."""
    for column in columns:
        if column.declared:
            name = quote_name(column.name)
            value = converted(name, column.declared)
            yield classify(f"UPDATE {_table(statement)} SET {name} = {value} WHERE {_is_changed(column)}")


def _set_default(statement: Statement, column: RelationColumn) -> Statement:
    default = _default(column.default, column.declared)
    action = "DROP DEFAULT" if default == "NULL" else f"SET DEFAULT {default}"
    return classify(f"ALTER TABLE {_table(statement)} ALTER COLUMN {quote_name(column.name)} {action}")
