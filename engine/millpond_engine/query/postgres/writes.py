"""Translates the clauses of an INSERT, UPDATE, DELETE or MERGE, and casts what it stores as PostgreSQL would."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from millpond_dialect.dml import nodes as dml
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.query.postgres.binary_constants import has_hex
from millpond_engine.query.postgres.calls import without_invocations
from millpond_engine.query.postgres.casts import (
    assigned,
    is_parsed_from_text,
    is_read_alike,
    refuse_text,
    respell_constants,
)
from millpond_engine.query.postgres.clauses import Place, is_values_list, stored_values
from millpond_engine.query.postgres.nodes import parse_query
from millpond_engine.query.postgres.queries import Translator
from millpond_engine.query.postgres.types import OPAQUE, TIME_KINDS, Scope, cross_join, kind_of, untyped
from millpond_engine.query.syntax import make, parser, tree
from millpond_engine.query.syntax.tree import Node


def expression_edits(
    translator: Translator, span: Span, scope: Scope, stored_as: str = OPAQUE, *, is_in_table: bool = False
) -> Iterator[Edit]:
    """Yield the edit that translates an expression, if it needs one. It may be stored in a column of a known type.

    DuckDB allows no lambda in one that `is_in_table`, such as a check or a default.
    """
    if not span or _stays(translator, span, stored_as, scope):
        return
    [expression] = parse_query(f"SELECT ({span.text})")["select_list"]
    translated = translator.expression(expression, scope)
    translated = untyped(assigned(translated, stored_as, scope, only_bytes=not translator.is_postgres))
    if is_in_table:
        translated = without_invocations(translated)
        if not translator.is_postgres and any(map(tree.lambda_parameters, tree.parts_of(translated))):
            return
    if translated != expression:
        yield span.replaced_by(f"({parser.render_expression(translated)})")


def _column_edits(translator: Translator, values: list[Span], scope: Scope, stored_as: str) -> Iterator[Edit]:
    """Translate one column of a VALUES list, which may be long. Values of one form share the work."""
    if translator.is_postgres:
        constants = {
            x.tokens[0].value for x in values if x.stop == x.start + 1 and x.tokens[0].kind is TokenKind.STRING
        }
        respell_constants(constants, kind_of(stored_as), scope)
    unchanged, translations = set[tuple[str, ...]](), dict[str, str]()
    for value in values:
        if _stays(translator, value, stored_as, scope):
            continue
        if value.text in translations:
            yield value.replaced_by(translations[value.text])
        elif (form := _form(value, stored_as, scope)) not in unchanged:
            if edit := next(expression_edits(translator, value, scope, stored_as), None):
                translations[value.text] = edit.text
                yield edit
            else:
                unchanged.add(form)


def _form(value: Span, stored_as: str, scope: Scope) -> tuple[str, ...]:
    """Return a key that values share only if all of them need translating or none does, such as `$1::int`."""
    first, *rest = value.tokens
    if first.key == "$" and rest:
        return "$", scope.parameters.get(rest[0].text, ""), *(each.text for each in rest[1:])
    is_cast = first.kind is TokenKind.STRING and len(rest) == 2 and rest[0].key == "::"
    if is_cast and (stored_as == "UUID" or kind_of(stored_as) in TIME_KINDS):
        return ("'", rest[1].text) if is_read_alike(first.value, kind_of(stored_as)) else (value.text,)
    return (value.text,)


def _stays(translator: Translator, span: Span, stored_as: str, scope: Scope) -> bool:
    """Return whether an expression can be seen to need no translation without being parsed."""
    return _is_plain(span, stored_as) and not (translator.is_postgres and _may_be_text(span, stored_as, scope))


def _is_plain(span: Span, stored_as: str) -> bool:
    """Return whether an expression is a single token that needs no translation, so that it need not be parsed."""
    [first, *rest] = span.whole.tokens[span.start : min(span.start + 3, span.stop)]
    if rest:
        return first.key in ("$", "-") and len(rest) == 1 and rest[0].kind is TokenKind.NUMBER
    if first.kind is TokenKind.STRING:
        return is_read_alike(first.value, kind_of(stored_as))
    return kind_of(stored_as) != "text" or not first.is_name or first.key in ("default", "null")


def _may_be_text(plain: Span, stored_as: str, scope: Scope) -> bool:
    """Return whether a plain expression is a column or a text parameter, stored in a column that refuses text."""
    first, last = plain.tokens[0], plain.tokens[-1]
    if first.key == "$":
        return scope.parameters.get(last.text) == "VARCHAR" and is_parsed_from_text(stored_as)
    return first.is_name and first.key not in ("default", "null", "true", "false") and is_parsed_from_text(stored_as)


@dataclass(frozen=True)
class WriteTranslator:
    """Translates one write. `stored` has the names of its table's columns that are not generated."""

    translator: Translator
    write: dml.Dml
    stored: list[str]

    def edits(self, outer: Scope) -> Iterator[Edit]:
        write, types = self.write, self._types(outer)
        if write.ctes:
            query = parse_query(f"{write.ctes.text} SELECT 1")
            outer = self.translator.with_ctes(query, outer)
            if (ctes := untyped(outer.ctes)) != query["cte_map"]["map"]:
                yield write.ctes.replaced_by(parser.render(query | {"cte_map": {"map": ctes}}).removesuffix("SELECT 1"))
        source = table = make.table(write.target.name, write.target.alias or "")
        others = write.source if isinstance(write, dml.Merge) else getattr(write, "sources", None)
        if others:
            typed = parse_query(f"SELECT * FROM {others.text}")["from_table"]
            translated = untyped(self.translator.source(typed, outer))
            source = cross_join(table, translated)
            if translated != typed:
                yield others.replaced_by(parser.render(make.select([make.star()], translated))[len("SELECT * FROM") :])
        if isinstance(write, dml.Insert):
            yield from self._inserted(write, types, outer)
            source = cross_join(table, table | {"alias": "excluded"})
        scope = outer.inner(source)
        for span in _conditions(write):
            yield from expression_edits(self.translator, span, scope)
        inserted = defaultdict[Place, list[Span]](list)
        for place, span in stored_values(write):
            if isinstance(write, dml.Insert) and span and span.start < write.source.stop:
                inserted[place].append(span)
            else:
                yield from expression_edits(self.translator, span, scope, types.get(place, OPAQUE))
        for place, spans in inserted.items():
            yield from _column_edits(self.translator, spans, outer, types.get(place, OPAQUE))
        if write.returning:
            items = parse_query(f"SELECT {write.returning.without_first(1).text}")["select_list"]
            scope = outer.inner(table) if isinstance(write, dml.Insert) else scope
            if (results := untyped(self.translator.select_list(items, scope))) != items:
                yield write.returning.replaced_by(f"RETURNING{parser.render(make.select(results))[len('SELECT') :]}")

    def _types(self, scope: Scope) -> dict[Place, str]:
        types: dict[Place, str] = {fold(each.name): each.type for each in scope.relations(self.write.target.name)}
        listed = getattr(self.write, "columns", ()) or self.stored
        return types | {position: types.get(fold(name), OPAQUE) for position, name in enumerate(listed)}

    def _inserted(self, insert: dml.Insert, types: dict[Place, str], scope: Scope) -> Iterator[Edit]:
        """Translate the query of an INSERT, and list the columns if it gives values for only the first few."""
        source, is_listed = insert.source, bool(insert.columns or insert.by_name) or not self.translator.is_postgres
        if not source or source.tokens[0].key == "default":
            return
        if is_values_list(source):
            given = 0 if is_listed else len({at for at, span in stored_values(insert) if span.start < source.stop})
        else:
            query = parse_query(source.text)
            translated = self.translator.query(query, scope)
            translated = untyped(translated if insert.by_name else self._assigning(translated, types, scope))
            given = 0 if is_listed else len(scope.columns(translated))
            if translated != query:
                yield source.replaced_by(f" {parser.render(translated)}")
        if 0 < given < len(self.stored):
            end = insert.target.span.tokens[-1].end
            yield Edit(end, end, f" ({', '.join(map(quote_name, self.stored[:given]))})")

    def _assigning(self, query: Node, types: dict[Place, str], outer: Scope) -> Node:
        """Cast the results of an INSERT's query for their columns."""
        items, only_bytes = query.get("select_list", []), not self.translator.is_postgres
        if items and not any(item["class"] == "STAR" for item in items):
            scope = outer.inner(ctes=tree.ctes_of(query)).inner(query["from_table"])
            items = [
                assigned(item | {"alias": ""}, types.get(at, OPAQUE), scope, only_bytes=only_bytes)
                | {"alias": item["alias"]}
                for at, item in enumerate(items)
            ]
            query = query | {"select_list": items}
        elif not only_bytes and query.get("from_table", {}).get("alias") != "valueslist":
            for at, (_, type_name) in enumerate(outer.columns(query)):
                refuse_text(type_name, types.get(at, OPAQUE), outer)
        if any("class" in part and has_hex(part) for part in tree.walk(query)):
            for at, (_, type_name) in enumerate(outer.columns(query)):
                if type_name.startswith("VARCHAR") and types.get(at, "").startswith("BLOB"):
                    message = "a column is of type bytea, but its expression is of type text"
                    raise SqlError(State.DATATYPE_MISMATCH, message, hint="Cast the constants to bytea.")
        return query


def _conditions(write: dml.Dml) -> Iterator[Span]:
    clause = write.conflict if isinstance(write, dml.Insert) else write
    if isinstance(clause, dml.Update | dml.Conflict | dml.Delete):
        yield clause.condition
    if isinstance(write, dml.Merge):
        if write.join.tokens[0].key == "on":
            yield write.join.without_first(1)
        yield from (when.condition for when in write.clauses)
