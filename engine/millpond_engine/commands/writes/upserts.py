"""Makes ON CONFLICT take a constraint's name, and fail as PostgreSQL's does if it would update one row twice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.dml.nodes import Insert
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.commands.writes.assignments import writes_in
from millpond_engine.commands.writes.declared_columns import declared_columns
from millpond_engine.commands.writes.tables.definition import KEY_KINDS, read_constraints
from millpond_engine.query.postgres.clauses import bracketed, is_values_list, split
from millpond_engine.query.postgres.relations import RelationColumn
from millpond_engine.query.repeatable import DRAWING
from millpond_engine.store.transactor import Transactor

_ERROR = "error('SQLSTATE 21000: ON CONFLICT DO UPDATE command cannot affect row a second time')"

_Key = Sequence[tuple[RelationColumn, int | None]]
"""Each column of a key, and its position in the rows that are given, if they have it."""


def with_named_keys(transactor: Transactor, statement: Statement) -> Statement:
    """Replace each `ON CONFLICT ON CONSTRAINT name` by the columns of that key."""
    edits = []
    for offset, write in writes_in(statement) if statement.words >= {"conflict", "constraint"} else ():
        if isinstance(write, Insert) and (cursor := write.tail.cursor()).accept("on", "conflict", "on", "constraint"):
            name, table = cursor.name(), transactor.require_relation(write.target.name)
            record = transactor.catalog.structure.constraints_of(table)
            keys = (x for x in read_constraints(transactor.db.connection, record, table) if x.kind in KEY_KINDS)
            if (key := next((each for each in keys if fold(each.name) == fold(name)), None)) is None:
                raise SqlError(State.UNDEFINED_OBJECT, f'constraint "{name}" for table "{table.name}" does not exist')
            first, last = write.tail.tokens[2], write.tail.tokens[4]
            edits.append(Edit(first.start + offset, last.end + offset, f"({', '.join(map(quote_name, key.columns))})"))
    return classify(apply_edits(statement.text, edits)) if edits else statement


def refusing_repeated_keys(transactor: Transactor, statement: Statement) -> Statement:
    """Return the statement with a check in each upsert that may have several rows. DuckDB would drop a repeat."""
    if not transactor.is_postgres or not any(write.verb is Verb.UPSERT for write in statement.writes):
        return statement
    edits = [
        Edit(edit.start + offset, edit.end + offset, edit.text)
        for offset, write in writes_in(statement)
        if isinstance(write, Insert) and (key := _key_to_check(transactor, write))
        for edit in (_checking_values if is_values_list(write.source) else _checking_query)(write.source, key)
    ]
    if not edits:
        return statement
    checked = classify(apply_edits(statement.text, edits))
    return replace(statement, text=checked.text, words=checked.words, calls=checked.calls)


def _key_to_check(transactor: Transactor, insert: Insert) -> _Key:
    conflict = insert.conflict
    if not (conflict and conflict.assignments and conflict.key) or insert.row or insert.by_name:
        return []
    columns = {fold(each.name): each for each in declared_columns(transactor, insert.target.name)}
    table, names = transactor.resolve(insert.target.name), list(map(fold, conflict.key))
    if table is None or not columns.keys() >= set(names) or insert.source.cursor().at("default"):
        return []
    given = list(map(fold, insert.columns or transactor.shape(table).stored))
    return [(columns[name], given.index(name) if name in given else None) for name in names]


def _checking_values(values: Span, key: _Key) -> Iterator[Edit]:
    """Put the check into one of the values. The list stays one, so that DuckDB still gives it the columns' types."""
    keys, place = [], None
    for row in split(values.without_first(1)):
        items = dict(enumerate(split(bracketed(row, row.start))))
        given = {at: each for at, each in items.items() if each and fold(each.text) != "default"}
        if fields := _fields(key, {at: each.text for at, each in given.items()}):
            keys.append(_struct(fields))
            place = place or next(((given[at], column) for column, at in key if at is not None and at in given), None)
    if place and keys[1:]:
        value, column = place
        complete = " AND ".join(f"_key.k{at} IS NOT NULL" for at in range(len(key)))
        listed = f"list_filter([{', '.join(keys)}], lambda _key: {complete})"
        repeats = f"invoke(lambda _keys: list_unique(_keys) < len(_keys), {listed})"
        yield value.replaced_by(f"CASE WHEN {repeats} THEN {_ERROR} ELSE CAST({value.text} AS {column.type}) END")


def _checking_query(query: Span, key: _Key) -> Iterator[Edit]:
    """Filter the query's rows by the check. A window function would change their order."""
    width = 1 + max(at or 0 for _, at in key)
    if fields := _fields(key, {at: f"c{at}" for at in range(width)}):
        rows = f"_proposed AS given({', '.join(f'c{at}' for at in range(width))})"
        complete = " AND ".join(f"{each} IS NOT NULL" for each in fields)
        repeats = f"EXISTS (SELECT 1 FROM {rows} WHERE {complete} GROUP BY {', '.join(fields)} HAVING count(*) > 1)"
        checked = f"SELECT * FROM _proposed WHERE (SELECT CASE WHEN {repeats} THEN {_ERROR} ELSE true END)"
        yield query.replaced_by(f" WITH _proposed AS MATERIALIZED ({query.text}) {checked}")


def _fields(key: _Key, given: dict[int, str]) -> list[str]:
    """Return the expressions for a row's key, or none if computing it again would draw another value."""
    values = [(given[at] if at in given and at is not None else column.default or "NULL", column) for column, at in key]
    if any(token.key in DRAWING for value, _ in values for token in tokenize(value)):
        return []
    return [f"CAST({value} AS {column.type})" for value, column in values]


def _struct(fields: list[str]) -> str:
    return "{" + ", ".join(f"'k{at}': {each}" for at, each in enumerate(fields)) + "}"
