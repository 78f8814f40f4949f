"""CREATE TABLE with LIKE, which copies the definition of another relation's columns."""

from collections.abc import Iterator, Sequence

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import apply_edits
from millpond_dialect.postgres.constraints import ConstraintKind
from millpond_dialect.postgres.declared import marked_default
from millpond_dialect.postgres.likes import Like
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.commands.writes.declared_columns import padded_columns
from millpond_engine.commands.writes.sequence_notes import Purpose, noted_sequences
from millpond_engine.commands.writes.serials import owned_sequences
from millpond_engine.commands.writes.tables.definition import KEY_KINDS, TableDefinition
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.model.names import RESERVED_PREFIX, Name
from millpond_engine.query.postgres.relations import RelationColumn
from millpond_engine.store.catalog.tables import column_comments, comment_on_column, entries_on, indexes_on
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor


def creating_like(
    transactor: Transactor, unit: Unit, create: Statement, table: Name, likes: Sequence[Like]
) -> Iterator[Statement]:
    """Yield the CREATE TABLE with its LIKE clauses spelled out, and then the indexes and comments that they include."""
    edits, afterwards = [], []
    for like in likes:
        source = transactor.require_relation(like.source)
        edits.append(like.span.replaced_by(", ".join(_elements(transactor, unit, source, like.included))))
        for index in indexes_on(unit, source) if "indexes" in like.included else ():
            afterwards.append(f"CREATE {'UNIQUE ' * index.is_unique}INDEX ON {table.sql} {index.keys}")
        comments = column_comments(unit.db, source) if "comments" in like.included else {}
        afterwards += [comment_on_column(table, column, comment) for column, comment in comments.items()]
    exists = create.writes[0].verb is Verb.CREATE and relation_kind(unit.connection, table) != "none"
    yield classify(apply_edits(create.text, edits))
    yield from map(classify, () if exists else afterwards)


def _elements(transactor: Transactor, unit: Unit, source: Name, included: frozenset[str]) -> Iterator[str]:
    """Yield the definitions of a relation's columns, and of the constraints that are included."""
    columns = [each for each in padded_columns(transactor, source.key) if not each.name.startswith(RESERVED_PREFIX)]
    if source in unit.structure.view_at or relation_kind(unit.connection, source) != "table":
        yield from (f"{quote_name(each.name)} {each.type}{_default(each, None)}" for each in columns)
        return
    definition = TableDefinition.read(unit, source)
    is_nullable = dict(entries_on(unit.connection, source, "duckdb_columns", "column_name, is_nullable"))
    for column in columns:
        yield _column(unit, definition, column, included) + ("" if is_nullable[column.name] else " NOT NULL")
    for each in definition.constraints:
        if each.kind is ConstraintKind.CHECK and "constraints" in included:
            yield f"CONSTRAINT {quote_name(each.name)} {each.sql}"
        elif each.kind in KEY_KINDS and "indexes" in included:
            yield each.sql


def _column(unit: Unit, definition: TableDefinition, column: RelationColumn, included: frozenset[str]) -> str:
    """Return a table's column with its type and whatever is included of the ways in which it gets a value."""
    cursor = Cursor(definition.columns[fold(column.name)], index=1)
    typed = f"{quote_name(column.name)} {cursor.until('default', 'generated', 'not')}"
    if cursor.at("generated"):
        return f"{typed} {cursor.until('not')}" if "generated" in included else typed
    if identity := _identity(unit, definition.table, column):
        return f"{typed} {identity}" if "identity" in included else typed
    return typed + _default(column, column.default if "defaults" in included else None)


def _default(column: RelationColumn, value: str | None) -> str:
    return f" DEFAULT ({marked_default(value, column.declared)})" if value or column.declared else ""


def _identity(unit: Unit, table: Name, column: RelationColumn) -> str | None:
    """Return the clause for an identity with the options of this column's, or None if it has none."""
    owned = owned_sequences(unit.connection, table, column.name) if "nextval(" in (column.default or "") else []
    is_always = fold(column.name) in unit.structure.constraints_of(table).always_generated
    for sequence in owned:
        purpose, start, step, low, high = noted_sequences(unit.connection)[sequence]
        if is_always or purpose is Purpose.IDENTITY:
            options = f"START WITH {start} INCREMENT BY {step} MINVALUE {low} MAXVALUE {high}"
            return f"GENERATED {'ALWAYS' if is_always else 'BY DEFAULT'} AS IDENTITY ({options})"
    return None
