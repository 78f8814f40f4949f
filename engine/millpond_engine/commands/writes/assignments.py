"""Makes a write store what PostgreSQL would, or else fail, in columns of a declared type or of plain NUMERIC.

Typed statements, batches and COPY all come through here. A value is converted in SQL, unless it is a constant or a
parameter that can be seen to need no conversion.
"""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Kind, Statement, Verb
from millpond_dialect.dml import nodes as dml
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.postgres.declared import CHAR, JSONB, length_limit
from millpond_dialect.postgres.jsonb_text import jsonb_text
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.commands.writes.declared_columns import PLAIN_NUMERIC, conversion_of, declared_columns
from millpond_engine.duck import seam
from millpond_engine.duck.results import Values, by_number
from millpond_engine.query.postgres.clauses import Place, is_values_list, stored_values, until, whole_span
from millpond_engine.query.postgres.relations import RelationColumn
from millpond_engine.query.postgres.storing import JSONB_KEY, converted
from millpond_engine.store.schema_cache import SchemaCache
from millpond_engine.store.transactor import Transactor

_STORING = frozenset({Verb.INSERT, Verb.UPDATE, Verb.UPSERT, Verb.MERGE})
_BEFORE_WRITE = frozenset({"(", ")", "as", "analyze", "analyse", "statement"})
_KEEPING_TYPE = rf"(?:text|varchar|json|{re.escape(JSONB)}|decimal\(\d+, ?(?:\d|10)\))"
_ITEM = r"\$\d+|'(?:[^']|'')*+'|-?\d+(?:\.\d{0,10})?|null|default"
# A constant or a parameter, with any cast that leaves it as it is.
_SIMPLE = re.compile(
    rf"\(?\s*(?:({_ITEM})\s*(?:::\s*{_KEEPING_TYPE})?|cast\(\s*({_ITEM}) as {_KEEPING_TYPE}\))\s*\)?", re.IGNORECASE
)
_LONGEST_CACHED = 4096


class _Plan(NamedTuple):
    """A statement's `edits`, and each parameter that it stores: its number, its column's type, and its own edit."""

    edits: list[Edit]
    parameters: list[tuple[int, str, Edit]]


class Assignments:
    """Converts the values that statements store, and caches where they are."""

    def __init__(self) -> None:
        self._plans: SchemaCache[Hashable, _Plan] = SchemaCache()

    def fitted(self, transactor: Transactor, statement: Statement, values: Values) -> Statement:
        """Return the statement to run with these parameters."""
        plan = self._plan(transactor, statement)
        given = by_number(values) if plan.parameters else {}
        edits = [edit for number, type_, edit in plan.parameters if not _holds(type_, given, number)]
        if not (edits := [*plan.edits, *edits]):
            return statement
        fitted = classify(apply_edits(statement.text, edits))
        return replace(statement, text=fitted.text, words=fitted.words, calls=fitted.calls)

    def jsonb_parameters(self, transactor: Transactor, statement: Statement) -> set[int]:
        """Return the numbers of the parameters that are stored in jsonb columns as they are."""
        parameters = self._plan(transactor, statement).parameters
        return {number for number, type_, _ in parameters if type_ in (JSONB, JSONB_KEY)}

    def _plan(self, transactor: Transactor, statement: Statement) -> _Plan:
        stored = (write for write in statement.writes if write.verb in _STORING and write.kind is Kind.TABLE)
        tables = (declared_columns(transactor, write.name) for write in stored)
        if not any(conversion_of(column) for columns in tables for column in columns):
            return _Plan([], [])
        find = partial(_find_plan, transactor, statement)
        key = transactor.pid, transactor.is_postgres, statement.text, transactor.db.settings.in_force.search_path
        return find() if len(statement.text) > _LONGEST_CACHED else self._plans.get(transactor, key, find)


def _find_plan(transactor: Transactor, statement: Statement) -> _Plan:
    plan = _Plan([], [])
    for offset, write in writes_in(statement):
        columns = declared_columns(transactor, write.target.name)
        if not any(conversion_of(column) for column in columns):
            continue
        types = _conversions(transactor, write, columns)
        for place, value in stored_values(write):
            if value and (type_ := types.get(place)) and fold(value.text) not in (place, f"excluded.{place}"):
                _add_value(plan, value, type_, offset)
        if isinstance(write, dml.Insert) and (query := _converted_query(transactor, write, types)):
            plan.edits.append(_shifted(write.source.replaced_by(query), offset))
    return plan


def writes_in(statement: Statement) -> Iterator[tuple[int, dml.Dml]]:
    """Yield each INSERT, UPDATE and MERGE in a statement, and the position in its text from which its spans count."""
    if outermost := statement.lexed.whole_dml:
        yield 0, outermost
    whole = whole_span(statement)
    end = outermost.ctes.stop if outermost else whole.stop
    for index, token in enumerate(whole.tokens[1:end], 1):
        is_verb = token.key in ("insert", "update", "merge") and whole.whole.tokens[index - 1].key in _BEFORE_WRITE
        if is_verb and (write := classify(until(Span(whole.whole, index, whole.stop), ")").text).lexed.whole_dml):
            yield token.start, write


def _conversions(transactor: Transactor, write: dml.Dml, columns: Sequence[RelationColumn]) -> dict[Place, str]:
    """Return the type to convert to for each place, or "" where there is none."""
    types: dict[Place, str] = {fold(column.name): conversion_of(column) for column in columns}
    if transactor.is_postgres and JSONB in types.values() and (table := transactor.resolve(write.target.name)):
        keyed = (fold(name) for key in transactor.shape(table).keys for name in key or ())
        types |= {name: JSONB_KEY for name in keyed if types.get(name) == JSONB}
    stored: Sequence[str] = [fold(name) for name in getattr(write, "columns", ())]
    if not stored and not isinstance(write, dml.Update) and (table := transactor.resolve(write.target.name)):
        stored = list(transactor.shape(table).stored)
    return types | {position: types.get(name, "") for position, name in enumerate(stored)}


def _add_value(plan: _Plan, value: Span, type_: str, offset: int) -> None:
    edit = _shifted(value.replaced_by(converted(value.text, type_)), offset)
    simple = _SIMPLE.fullmatch(value.text)
    item = (simple[1] or simple[2]) if simple else ""
    if item.startswith("$"):
        plan.parameters.append((int(item[1:]), type_, edit))
    elif item.startswith("'") and type_ == JSONB:
        [text] = (token.value for token in value.tokens if token.kind is TokenKind.STRING)
        plan.edits.append(edit._replace(text=quote_text(jsonb_text(text))))
    elif fold(item) not in ("null", "default") and not (item and _fits_as_typed(item, type_)):
        plan.edits.append(edit)


def _fits_as_typed(constant: str, type_: str) -> bool:
    if type_ == PLAIN_NUMERIC:
        return not constant.startswith("'")
    return not type_.endswith("]") and _is_within(constant[1:-1] if constant.startswith("'") else constant, type_)


def _is_within(text: str, type_: str) -> bool:
    return len(text) <= (length_limit(type_) or 0) and not (type_.startswith(CHAR) and text.endswith(" "))


def _holds(type_: str, given: Mapping[str, Any], number: int) -> bool:
    """Return whether a parameter's value can be seen to need no conversion."""
    if str(number) not in given:
        return False
    value = given[str(number)]
    holder = str(value.type) if isinstance(value, duckdb.Value) else ""
    content = value.object if holder else value
    if content is None or type_.endswith("]"):
        return content is None
    if type_ == PLAIN_NUMERIC:  # Text and numerics were checked as they were decoded.
        return holder not in ("DOUBLE", "FLOAT") and isinstance(content, str | int | Decimal)
    if not isinstance(content, str) or holder not in ("", "JSON"):
        return False
    return jsonb_text(content) == content if type_ == JSONB else _is_within(content, type_)


def _converted_query(transactor: Transactor, insert: dml.Insert, types: dict[Place, str]) -> str | None:
    """Return the query of an INSERT with its columns converted, or None if it has no query or none needs that."""
    source = insert.source
    if not source or source.tokens[0].key == "default" or is_values_list(source):
        return None
    if insert.by_name:
        given = seam.bind(transactor.db.connection, f"{insert.ctes.text} FROM ({source.text})").names
        wanted, aliases = {quote_name(name): types.get(fold(name)) for name in given}, ""
    else:
        last = max((place for place, type_ in types.items() if type_ and isinstance(place, int)), default=-1)
        wanted = {f"_given{position}": types[position] for position in range(last + 1)}
        aliases = f"({', '.join(wanted)})"
    items = [f"{converted(name, type_)} AS {name}" for name, type_ in wanted.items() if type_]
    return f"SELECT * REPLACE ({', '.join(items)}) FROM ({source.text}) AS given{aliases}" if items else None


def _shifted(edit: Edit, offset: int) -> Edit:
    return Edit(edit.start + offset, edit.end + offset, edit.text)
