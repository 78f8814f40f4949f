"""Looks up what a relation's columns were declared as, where that says more than DuckDB's types do."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

from millpond_dialect.decimals import WIDE_DECIMAL
from millpond_dialect.postgres.declared import CHAR, JSONB, holder, read_default
from millpond_dialect.quoting import fold, quote_text
from millpond_engine.duck import seam
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.model.names import Name
from millpond_engine.query.analysis.views import view_if_any
from millpond_engine.query.postgres.relations import RelationColumn
from millpond_engine.query.postgres.tracing import Tracer
from millpond_engine.query.syntax import parser
from millpond_engine.store.schema_cache import SchemaCache
from millpond_engine.store.transactor import Transactor

PLAIN_NUMERIC = WIDE_DECIMAL.replace(" ", "")


def conversion_of(column: RelationColumn) -> str:
    """Return the type to which a value must be converted for a column, or "" if DuckDB's own cast will do."""
    return column.declared or (column.type if column.type.rstrip("[]") == PLAIN_NUMERIC else "")


_known: WeakKeyDictionary[Transactor, SchemaCache[Hashable, Sequence[RelationColumn]]] = WeakKeyDictionary()


def declared_columns(transactor: Transactor, parts: Sequence[str]) -> Sequence[RelationColumn]:
    """Return the columns of the table or view that a name means, or none if there is no such relation."""
    if (cache := _known.get(transactor)) is None:
        cache = _known[transactor] = SchemaCache()

    def find() -> Sequence[RelationColumn]:
        name = transactor.resolve(tuple(parts))
        return read_columns(transactor, name) if name else []

    return cache.get(transactor, (*parts, transactor.db.settings.in_force.search_path), find)


def read_columns(transactor: Transactor, relation: Name) -> list[RelationColumn]:
    """Read an existing relation's columns from DuckDB. A view's are jsonb where those of its query are."""
    signature = seam.bind(transactor.db.connection, f"FROM {relation.sql}")
    columns = [RelationColumn(name, str(type_)) for name, type_ in zip(*signature[:2], strict=True)]
    view = transactor.catalog.structure.view_at.get(relation)
    if view is None and relation_kind(transactor.db.connection, relation) == "table":
        rows = transactor.db.query(
            f"SELECT name, dflt_value, pk FROM system.main.pragma_table_info({quote_text(relation.sql)})"
        )
        # Outside a transaction, an ALTER TABLE may have come between the two queries.
        details = {name: (default, is_key) for name, default, is_key in rows}
        found_details = (details.get(column.name, (None, False)) for column in columns)
        return [
            _with_default(column._replace(is_key=is_key), default)
            for column, (default, is_key) in zip(columns, found_details, strict=True)
        ]
    if not any(column.type.startswith("JSON") for column in columns):
        return columns
    return traced_columns(transactor, _query_of(transactor, relation), columns, relation)


def _query_of(transactor: Transactor, relation: Name) -> str:
    """Return the query of a plain or a materialized view, and "" for a table."""
    if view := transactor.catalog.structure.view_at.get(relation):
        return view.definition.query
    plain = view_if_any(transactor.db.connection, relation)
    return plain.stored.lstrip() if plain else ""


def padded_columns(transactor: Transactor, parts: Sequence[str]) -> Sequence[RelationColumn]:
    """Return a relation's columns as `declared_columns` does, but with a view's char(n) declared too."""
    columns = declared_columns(transactor, parts)
    if not any(column.type.startswith("VARCHAR") and not column.declared for column in columns):
        return columns

    def find() -> Sequence[RelationColumn]:
        name = transactor.resolve(tuple(parts))
        return with_padding(transactor, _query_of(transactor, name), columns, name) if name else columns

    return _known[transactor].get(transactor, (CHAR, *parts, transactor.db.settings.in_force.search_path), find)


def with_padding(
    transactor: Transactor, query: str, columns: Sequence[RelationColumn], view: Name | None = None
) -> Sequence[RelationColumn]:
    """Return the columns of a query, or of the view that it defines, with those that are char(n) declared so."""
    tree = parser.parse(None, query) if query else None
    relations = partial(_columns_beside, transactor, view, lookup=padded_columns)
    traced = Tracer(relations, CHAR, is_strict=True).results(tree) if tree else []
    if len(traced) != len(columns):
        return columns
    return [
        column._replace(declared=declared.rstrip("[]") + column.type.removeprefix("VARCHAR"))
        if declared and column.type.rstrip("[]") == "VARCHAR"
        else column
        for column, (_, declared) in zip(columns, traced, strict=True)
    ]


def _with_default(column: RelationColumn, default: str | None) -> RelationColumn:
    value, declared = read_default(default)
    if declared and holder(declared) != column.type:
        value, declared = default, ""
    return column._replace(default=value, declared=declared)


def traced_columns(
    transactor: Transactor, query: str, columns: Sequence[RelationColumn], view: Name | None = None
) -> list[RelationColumn]:
    """Return the columns of a query, or of the view that it defines, with those that are jsonb declared so."""
    tree = parser.parse(None, query)
    flags = Tracer(partial(_columns_beside, transactor, view)).results(tree) if tree else []
    if len(flags) != len(columns):  # A star has left some out, or has columns that are not known.
        named = {name: declared for name, declared in flags if declared}
        flags = [(name, named.get(name, "")) for name in (fold(column.name) for column in columns)]
    return [
        column._replace(declared=column.type.replace("JSON", JSONB))
        if flag and column.type.rstrip("[]") == "JSON"
        else column
        for column, (_, flag) in zip(columns, flags, strict=True)
    ]


def _columns_beside(
    transactor: Transactor,
    view: Name | None,
    parts: Sequence[str],
    lookup: Callable[[Transactor, Sequence[str]], Sequence[RelationColumn]] = declared_columns,
) -> Sequence[RelationColumn]:
    """Return the columns of a relation that a view's query names, which is sought in the view's own schema first."""
    near = (*view.key[: 3 - len(parts)], *parts) if view and len(parts) < 3 else parts
    for name in (near, parts):
        if (found := transactor.resolve(tuple(name))) and found != view:
            return lookup(transactor, name)
    return []
