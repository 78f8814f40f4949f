"""Finds where the columns of a translated statement's result must be sent otherwise than DuckDB describes them."""

import re
from collections.abc import Sequence
from functools import partial

from millpond_dialect.classifying.lexed import lex
from millpond_dialect.postgres.declared import CHAR, JSONB, length_limit
from millpond_dialect.quoting import fold
from millpond_engine.app.translators import relation_columns
from millpond_engine.codecs.pgtypes import BY_NAME
from millpond_engine.codecs.rows import Presentation, Results
from millpond_engine.codecs.table import composite_codec
from millpond_engine.commands.writes.declared_columns import padded_columns, traced_columns
from millpond_engine.query.postgres.relations import RelationColumn
from millpond_engine.query.postgres.tracing import Tracer
from millpond_engine.query.postgres.types import Columns
from millpond_engine.query.syntax import parser, tree
from millpond_engine.query.syntax.tree import Node
from millpond_engine.store.transactor import Transactor

_JSONB_OIDS = {JSONB: BY_NAME["jsonb"].oid, f"{JSONB}[]": BY_NAME["jsonb"].array_oid}


def jsonb_types(transactor: Transactor, query: str, described: Columns) -> dict[int, int]:
    """Return the OIDs of a query's columns that are jsonb or arrays of it."""
    if not any(type_.startswith("JSON") for _, type_ in described):
        return {}
    columns = traced_columns(transactor, query, [RelationColumn(*each) for each in described])
    return {at: _JSONB_OIDS[each.declared] for at, each in enumerate(columns) if each.declared in _JSONB_OIDS}


def postgres_results(transactor: Transactor, text: str, described: Columns) -> Results:
    """Find a query's rows, arrays of several dimensions, char(n), and the names that DuckDB has numbered."""
    if not described or (query := parser.parse(None, text)) is None:
        return Results({})
    # A table's column is sent as the type that the catalog gives it, on which dumps and foreign tables rely.
    stored = (
        column[:2] for read in lex(text).reads if read.names for column in relation_columns(transactor, read.parts)
    )
    composites = [at for at in range(len(described)) if _is_composite(query, at, described)]
    catalogued = set(stored) if composites else set()
    types = {
        at: composite_codec(transactor.db.connection.sqltype(described[at][1])).pg.oid
        for at in composites
        if described[at] not in catalogued
    }
    if not any(type_.startswith("VARCHAR") or re.search(r"_\d+$", name) for name, type_ in described):
        return Results(types)
    traced = Tracer(partial(padded_columns, transactor), CHAR, is_strict=True).results(query)
    if len(traced) != len(described):  # A star has left some out, or has columns that are not known.
        traced = [(name, dict(traced).get(name, "")) for name in (fold(name) for name, _ in described)]
    names = {
        at: name[: len(own)]
        for at, ((name, _), (own, _)) in enumerate(zip(described, traced, strict=True))
        if own and re.fullmatch(rf"{re.escape(own)}(_\d+)+", fold(name))
    }
    widths = {at: width for at, (_, declared) in enumerate(traced) if (width := length_limit(declared))}
    return Results(types, Presentation(names, widths) if names or widths else None)


def _is_composite(query: Node, position: int, described: Columns) -> bool:
    """Return whether a column is one of PostgreSQL's rows or nested arrays, rather than one of DuckDB's structs."""
    name, type_ = described[position]
    if not type_.startswith("STRUCT"):
        return type_.startswith("TUPLE") or (type_.endswith("[][]") and not type_.startswith(("MAP", "UNION", "JSON")))
    items: Sequence[Node] = query.get("select_list", ())
    if len(items) != len(described):
        items = [each for each in items if fold(each["alias"] or tree.name_of(each)) == fold(name)]
        position = 0
    item = items[position] if items else {}
    if tree.function_of(item) == "array_agg":
        item = tree.arguments_of(item)[0]
        item = item["case_checks"][0]["then_expr"] if item["class"] == "CASE" else item
    return bool(tree.name_of(item)) and fold(tree.name_of(item)) in (
        fold(tree.alias_of(each)) for each in tree.from_items(query["from_table"])
    )
