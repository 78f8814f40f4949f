"""Keeping a restricted user from reaching, through a granted plain view, rows that the view does not show.

DuckDB looks for a view's unqualified names in the view's own schema, and then in the search path of whoever reads it.
"""

from millpond_dialect.classifying.classify import classify
from millpond_dialect.quoting import fold
from millpond_engine.commands.access.allowed import refusal
from millpond_engine.commands.access.macros import Macros
from millpond_engine.commands.access.mentions import find_mentions
from millpond_engine.duck.opening import DEFAULT_SCHEMA
from millpond_engine.duck.resolution import MAIN, SearchPath, resolve
from millpond_engine.model.names import Name
from millpond_engine.query.analysis.views import view_if_any
from millpond_engine.query.function_dependencies import TEXT_RUNNERS
from millpond_engine.store.transactor import Transactor


def require_fixed_meaning(transactor: Transactor, macros: Macros, table: Name) -> None:
    """Refuse a plain view that means something else in this search path than in its database's default one."""
    has_public_schema = transactor.catalog.structure.database_of(table).has_public_schema
    usual = SearchPath(table.database, ((table.database, DEFAULT_SCHEMA if has_public_schema else MAIN),))
    own = transactor.db.settings.search_path
    if [tuple(map(fold, entry)) for entry in own.entries] == [tuple(map(fold, usual.entries[0]))]:
        return
    if name := _Comparison(transactor, macros).in_relation(table, own, usual):
        hint = f'The search path can change what "{name}" means in it. Reset the path, or qualify the name in the view.'
        raise refusal(f"view {table.name}", hint)


class _Comparison:
    """Has methods that return the first name whose meaning may differ between two search paths, or None."""

    def __init__(self, transactor: Transactor, macros: Macros) -> None:
        self._connection, self._macros = transactor.db.connection, macros
        self._around: list[Name] = []

    def in_relation(self, name: Name, own: SearchPath, usual: SearchPath) -> str | None:
        view = view_if_any(self._connection, name)
        return self._in_definition(name, view.query, own.inside(name), usual.inside(name)) if view else None

    def _in_definition(self, name: Name, query: str, own: SearchPath, usual: SearchPath) -> str | None:
        if self._around.count(name) > 1:  # A view and a macro may share a name. Any more is a cycle.
            return None
        self._around.append(name)
        try:
            return self._in_query(query, own, usual)
        finally:
            self._around.pop()

    def _in_query(self, query: str, own: SearchPath, usual: SearchPath) -> str | None:
        mentions = find_mentions(self._connection, classify(query))
        for parts in mentions.tables:
            table = resolve(self._connection, parts, path=own)
            if table != resolve(self._connection, parts, path=usual):
                return parts[-1]
            if found := table and self.in_relation(table, own, usual):
                return found
        for is_table, calls in ((False, mentions.functions), (True, mentions.table_functions)):
            for parts in calls:
                macros, usual_macros = (self._macros.called(parts, each, is_table=is_table) for each in (own, usual))
                if macros[:1] != usual_macros[:1] or (is_table and fold(parts[-1]) in TEXT_RUNNERS):
                    return parts[-1]
                for macro in macros:
                    if found := self._in_definition(macro.name, macro.query, own, usual):
                        return found
        return None
