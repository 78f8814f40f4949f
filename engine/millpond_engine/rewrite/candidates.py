"""Which views a query is worth matching against, from its words alone, so that other queries are not parsed."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import duckdb

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError
from millpond_engine.analysis import analyze
from millpond_engine.catalog.model import View
from millpond_engine.catalog.snapshot import Structure
from millpond_engine.names import Name

if TYPE_CHECKING:
    from millpond_engine.engine import Engine
    from millpond_engine.sessions.session import Session

_LISTING = "SELECT database_name, schema_name, view_name FROM system.main.duckdb_views() WHERE NOT internal"
_NO_TABLE = ""


class PlainViews:
    """As they were at schema change number `version`. All names are bare and folded."""

    def __init__(self, engine: Engine) -> None:
        self.version = engine.commits.last_schema_change
        self._called: dict[str, list[Name]] = defaultdict(list)
        self._tables: dict[str, set[str] | None] = {}
        with engine.cursor() as connection:
            for row in connection.execute(_LISTING).fetchall():
                self._called[Name(*row).key[2]].append(Name(*row))
        self.names = frozenset(self._called)

    def tables_behind(self, engine: Engine, name: str) -> set[str] | None:
        """None if they cannot be told, as when a view relies on its reader's search path."""
        if name not in self._tables:
            try:
                with engine.cursor() as connection:
                    found = [analyze(connection, f"FROM {each.sql}").tables for each in self._called[name]]
                self._tables[name] = {table.key[2] for tables in found for table in tables}
            except (duckdb.Error, SqlError):
                self._tables[name] = None
        return self._tables[name]


_plain_views: WeakKeyDictionary[Engine, PlainViews] = WeakKeyDictionary()
_by_word: WeakKeyDictionary[Structure, dict[str, list[View]]] = WeakKeyDictionary()


def plain_views(session: Session) -> PlainViews:
    known = _plain_views.get(session.engine)
    if known is None or known.version != session.engine.commits.last_schema_change:
        known = _plain_views[session.engine] = PlainViews(session.engine)
    return known


def candidates(session: Session, statement: Statement, *, whole: bool) -> list[View]:
    """The views of which it may read a source; with `whole`, all the sources."""
    structure, plain, words = session.catalog.structure, plain_views(session), set(statement.words)
    for name in plain.names & statement.words:
        if (tables := plain.tables_behind(session.engine, name)) is None:
            return structure.rewriting
        words |= tables
    index = _index(structure)
    sharing = {view for word in (*words, _NO_TABLE) for view in index.get(word, ())}
    return sorted((view for view in sharing if not whole or _may_read_all(view, words)), key=lambda view: view.id)


def _may_read_all(view: View, words: set[str]) -> bool:
    tables, routines = view.binding.tables, view.binding.routines
    return all(each.name.key[2] in words for each in tables) or any(each.name.key[2] in words for each in routines)


def _index(structure: Structure) -> dict[str, list[View]]:
    if (index := _by_word.get(structure)) is None:
        index = {}
        for view in structure.rewriting:
            tables = [each.name.key[2] for each in view.binding.tables] or [_NO_TABLE]
            for word in (*tables, *(each.name.key[2] for each in view.binding.routines)):
                index.setdefault(word, []).append(view)
        _by_word[structure] = index
    return index
