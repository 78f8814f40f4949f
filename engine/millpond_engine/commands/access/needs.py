"""Working out the privileges that a statement needs, by resolving its names and following macros and triggers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.postgres.grants import Privilege
from millpond_dialect.quoting import fold
from millpond_engine.commands.access import allowed
from millpond_engine.commands.access.allowed import refusal
from millpond_engine.commands.access.macros import Macros
from millpond_engine.commands.access.mentions import ANY_COLUMN, Change, Mentions, find_mentions
from millpond_engine.commands.access.plain_views import require_fixed_meaning
from millpond_engine.duck.configuration import SESSION_SETTINGS
from millpond_engine.duck.resolution import existing_schemas, is_temporary, no_such_relation, table_columns
from millpond_engine.model.names import CATALOG_PREFIX, Name
from millpond_engine.query.analysis.views import view_if_any
from millpond_engine.query.function_dependencies import MONITORS
from millpond_engine.query.repeatable import builtins
from millpond_engine.query.syntax.slices import SLICE_MACROS
from millpond_engine.store.catalog.tables import client_triggers
from millpond_engine.store.transactor import Transactor

Need = tuple[Name, Privilege]


@dataclass(frozen=True)
class Access:
    """All that a statement reads and writes with its user's rights. A view is read, and its sources are not.

    It holds until DDL touches one of the folded `names`. `executed` has the prepared statement that it runs, if any.
    `insecure` are those of its views that are not SECURE.
    """

    needs: frozenset[Need]
    names: frozenset[str]
    executed: frozenset[str]
    insecure: frozenset[Name]

    @property
    def tables(self) -> set[Name]:
        return {table for table, _ in self.needs}

    def including(self, other: "Access") -> "Access":
        return Access(self.needs | other.needs, self.names | other.names, self.executed, self.insecure | other.insecure)


def find_access(transactor: Transactor, macros: Macros, statement: Statement) -> Access:
    """Return what the statement reads and writes. Raise 42501 if it may do anything else, or that is not certain."""
    mentions, resolver = find_mentions(transactor.db.connection, statement), _Resolver(transactor, macros)
    resolver.add(mentions)
    needs, names, insecure = frozenset(resolver.needs), frozenset(resolver.names), frozenset(resolver.insecure)
    return Access(needs, names, frozenset(mentions.executed), insecure)


class _Resolver:
    def __init__(self, transactor: Transactor, macros: Macros) -> None:
        self._transactor, self._macros, self._connection = transactor, macros, transactor.db.connection
        self._path = transactor.db.settings.search_path
        self._followed: set[str] = set()
        self.needs: set[Need] = set()
        self.names: set[str] = set()
        self.insecure: set[Name] = set()

    def add(self, mentions: Mentions) -> None:
        doubtful = [(name,) for name in mentions.doubtful if not _is_plain(name) or self._transactor.resolve((name,))]
        self.names.update(map(fold, mentions.doubtful))
        if not mentions.settings <= SESSION_SETTINGS:
            raise refusal("the server's settings", "A restricted user reads only the settings that SHOW ALL lists.")
        for parts in (*mentions.tables, *doubtful):
            self._read(self._table(parts))
        for change in mentions.changes:
            self._write(self._table(change.table), change)
        for parts in mentions.functions:
            self._call(parts, is_table=False)
        for parts in mentions.table_functions:
            self._call(parts, is_table=True)

    def _table(self, parts: Parts) -> Name:
        self.names.add(fold(parts[-1]))
        if table := self._transactor.resolve(parts):
            return table
        schemas = existing_schemas(self._connection)
        if _is_plain(parts[-1]) and any(x.key[:2] in schemas for x in self._path.candidates(self._connection, parts)):
            raise no_such_relation(parts)
        raise refusal(f'"{".".join(parts)}", which is not a table or view')

    def _read(self, table: Name) -> None:
        if not (is_temporary(table) and self._is_in_catalog(table.key[2])):
            self.needs.add((table, Privilege.SELECT))
            if view := view_if_any(self._connection, table):
                require_fixed_meaning(self._transactor, self._macros, table)
                if not view.is_secure:
                    self.insecure.add(table)

    def _write(self, table: Name, change: Change) -> None:
        self.needs.update((table, privilege) for privilege in change.privileges)
        if change.words:
            columns = (fold(column.name) for column in table_columns(self._connection, table))
            if not change.words.isdisjoint([ANY_COLUMN, *columns]):
                self.needs.add((table, Privilege.SELECT))
        for body, transition_tables in self._triggers(table, change.privileges):
            self._follow(body, transition_tables)

    def _triggers(self, table: Name, events: frozenset[Privilege]) -> Iterator[tuple[str, frozenset[str]]]:
        """Yield the body of each client's trigger that these events fire, and the names of its transition tables."""
        if not self._transactor.store.features.may_have_triggers(table):
            return
        for event, sql in client_triggers(self._connection, table):
            if event in events:
                tokens = classify(sql).tokens
                keys = [token.key for token in tokens]
                end = list(pairwise(keys)).index(("for", "each"))
                named = (tokens[at].folded for at in range(2, end) if keys[at - 2 : at] == ["table", "as"])
                yield sql[tokens[end + 3].start :], frozenset(named)

    def _call(self, parts: Parts, *, is_table: bool) -> None:
        function = fold(parts[-1])
        self.names.add(function)
        if len(parts) == 1 and not is_table and (function in SLICE_MACROS or self._is_in_catalog(function)):
            return
        macros = self._macros.called(parts, self._path, is_table=is_table)
        for macro in macros:
            self._follow(macro.query)
        if function in (allowed.TABLE_FUNCTIONS if is_table else allowed.scalar_functions()):
            return
        # A macro may have the name of a forbidden function, which is called instead if the macro is out of reach.
        is_built_in = function in (allowed.all_table_functions() if is_table else builtins(self._connection))
        is_forbidden = is_built_in or function in MONITORS or not _is_plain(function)
        if is_forbidden or (is_table and not macros):
            raise refusal(f"function {function}")
        if not macros:
            raise SqlError(State.UNDEFINED_FUNCTION, f"function {function} does not exist")

    def _follow(self, sql: str, ctes: frozenset[str] = frozenset()) -> None:
        """Add what the body of a macro or trigger needs, since it runs with its caller's rights."""
        if sql not in self._followed:
            self._followed.add(sql)
            self.add(find_mentions(self._connection, classify(sql), ctes))

    def _is_in_catalog(self, name: str) -> bool:
        """Return whether a name is one of this session's objects of pg_catalog, which show only what it may see."""
        return name.startswith(CATALOG_PREFIX) and name in self._transactor.db.provided


def _is_plain(name: str) -> bool:
    """Return False for a name that may be a file's, or that of rows which the server has registered."""
    return not name.startswith("_") and set(name).isdisjoint("./\\:")
