"""Decides which parts of a statement are translated from PostgreSQL's SQL.

A query that reads the catalog, or that calls PostgreSQL's functions and reads no table, gets the catalog's relations
and types. In any other statement only those calls are replaced.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.postgres.spellings import respell
from millpond_engine.api import Values
from millpond_engine.codecs.rows import Presentation
from millpond_proxy.pgcatalog.definitions import PREFIX, mentioned
from millpond_proxy.pgcatalog.determinism import is_deterministic
from millpond_proxy.pgcatalog.queries import Translated, translate_query
from millpond_proxy.pgcatalog.relations import RELATIONS, SCHEMAS
from millpond_proxy.pgcatalog.spelling import CALLS, LONE_WORDS, USER_WORDS, Speller
from millpond_proxy.pgcatalog.types import REFERENCES

_CATALOG_WORDS = frozenset({*SCHEMAS, *RELATIONS, *REFERENCES})
_WORDS = _CATALOG_WORDS | USER_WORDS
_RUN_AT_ONCE = frozenset({"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "COPY", "EXPLAIN", "EXECUTE", "DECLARE"})
_MARK = f"/*{PREFIX}*/"
_QUERY_STARTS = frozenset({"select", "with", "values"})
_QUERY_ENDS = (("returning",), ("on", "conflict"), ("with", "data"), ("with", "no"), (";",))
_LONGEST_CACHED = 32_768


@dataclass(frozen=True)
class Translation:
    """A statement as DuckDB is to run it.

    Where DuckDB's types would mislead, `column_types` has OIDs by position, from 0, and `parameter_types` by number.
    `needs` names the definitions that the statement uses, and `databases` those that it qualifies the catalog with.
    The result of one that `is_cacheable` changes only when the cached relations do.
    One that `reads_only_catalog` is to have PostgreSQL's meaning, whatever the session's dialect.
    `check_values` raises an error for values of its parameters with which it would give another answer.
    """

    statement: Statement
    column_types: dict[int, int] = field(default_factory=dict)
    parameter_types: dict[int, int] = field(default_factory=dict)
    needs: frozenset[str] = frozenset()
    databases: frozenset[str] = frozenset()
    is_cacheable: bool = False
    reads_only_catalog: bool = False
    presentation: Presentation | None = None
    check_values: Callable[[Values], None] | None = None


def needs_catalog(statement: Statement) -> bool:
    """Return whether a statement has any word that may call for translation."""
    words = statement.words
    if not (words.isdisjoint(_WORDS) and statement.calls.isdisjoint(CALLS)):
        return not statement.pipeline
    return "from" not in words and statement.command == "SELECT" and not words.isdisjoint(LONE_WORDS)


def route(statement: Statement) -> Translation:
    """Translate the parts of a statement that use PostgreSQL's catalog or functions."""
    return (_route_cached if len(statement.text) <= _LONGEST_CACHED else _route)(statement)


def _route(statement: Statement) -> Translation:
    speller = Speller(statement.text)
    is_stored = statement.command not in _RUN_AT_ONCE and not _is_create_as(statement, speller)
    if is_stored:
        return Translation(respell(classify(speller.for_storing())))
    queries = list(_catalog_queries(statement, speller))
    is_whole = statement.command == "SELECT" and [(0, len(statement.text))] == [each[:2] for each in queries]
    text = apply_edits(statement.text, (Edit(start, end, _marked(query)) for start, end, query in queries))
    result = respell(classify(queries[0][2].text if is_whole else Speller(text).for_duckdb()))
    return Translation(
        result,
        queries[0][2].column_types if is_whole else {},
        {number: oid for _, _, query in queries for number, oid in query.parameter_types.items()},
        mentioned(result.words),
        frozenset(name for _, _, query in queries for name in query.databases),
        is_whole and queries[0][2].reads_only_catalog and is_deterministic(result),
        is_whole and queries[0][2].reads_only_catalog,
    )


def _marked(query: Translated) -> str:
    return f"{_MARK}{query.text}{_MARK}" if query.reads_only_catalog else query.text


def with_nested_queries(statement: Statement, translate: Callable[[Statement], Statement]) -> Statement:
    """Translate each query within a routed statement that reads only the catalog."""
    if _MARK not in statement.text:
        return statement
    pieces = statement.text.split(_MARK)
    pieces[1::2] = [translate(classify(piece)).text for piece in pieces[1::2]]
    return classify("".join(pieces))


_route_cached = lru_cache(1024)(_route)


def _is_create_as(statement: Statement, speller: Speller) -> bool:
    outside = _outside_brackets(speller, 0, len(speller.tokens))
    return statement.command == "CREATE TABLE" and any(speller.key(index) == "as" for index in outside)


def _outside_brackets(speller: Speller, index: int, after: int) -> Iterator[int]:
    while index < after:
        yield index
        index = speller.partners.get(index, index) + 1


def _catalog_queries(statement: Statement, speller: Speller) -> Iterator[tuple[int, int, Translated]]:
    """Yield where each outermost catalog query starts and ends in the text, and its translation."""
    mentions_catalog = not statement.words.isdisjoint(_CATALOG_WORDS)
    if statement.command == "SELECT" and not statement.writes:
        if (mentions_catalog or _may_lack_tables(speller)) and (query := translate_query(statement.text)):
            yield 0, len(statement.text), query
    elif mentions_catalog:
        for first, after in _query_spans(speller, 1, len(speller.tokens)):
            start, end = speller.tokens[first].start, speller.tokens[after - 1].end
            if query := translate_query(statement.text[start:end], is_nested=True):
                yield start, end, query


def _may_lack_tables(speller: Speller) -> bool:
    """Return whether no FROM is followed by a table's name."""
    sources = (index + 1 for index, token in enumerate(speller.tokens) if token.key == "from")
    return all("(" in (speller.key(index), speller.key(index + 1)) for index in sources)


def _query_spans(speller: Speller, first: int, after: int) -> Iterator[tuple[int, int]]:
    """Yield the first token index of each outermost query in a range, and the index after its last token."""
    for index in _outside_brackets(speller, first, after):
        if speller.key(index) in _QUERY_STARTS:
            yield index, next((i for i in _outside_brackets(speller, index, after) if _ends_query(speller, i)), after)
            return
        if index in speller.partners:
            yield from _query_spans(speller, index + 1, speller.partners[index])


def _ends_query(speller: Speller, index: int) -> bool:
    return any(all(speller.key(index + i) == key for i, key in enumerate(keys)) for keys in _QUERY_ENDS)
