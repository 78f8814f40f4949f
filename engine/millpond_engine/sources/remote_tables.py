"""A target's tables as sources. What a statement needs of them is copied into temporary tables just before it runs."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import ExitStack

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.lexed import lex
from millpond_dialect.dml.references import substitute
from millpond_dialect.quoting import quote_name
from millpond_engine.model.names import Name, scratch_table
from millpond_engine.model.publish_options import RemoteName
from millpond_engine.model.records import View
from millpond_engine.remote.enum_constants import with_enum_constants
from millpond_engine.remote.fit import Field
from millpond_engine.remote.postgres.copying import no_rows, receive_rows, source_fields
from millpond_engine.remote.postgres.filters import where_clause
from millpond_engine.remote.postgres.server import Server
from millpond_engine.remote.pushdown.demands import Demand, demands_on_tables
from millpond_engine.remote.references import remote_table
from millpond_engine.remote.remotes import Remotes
from millpond_engine.store.transactor import Transactor


def tables_in(remotes: Remotes, query: str) -> list[RemoteName]:
    """Return the targets' tables that a query or other statement reads."""
    servers = remotes.servers
    if not servers or classify(f"({query})").words.isdisjoint(servers):
        return []
    return list(dict.fromkeys(filter(None, (remote_table(each.names, servers) for each in lex(query).reads))))


def scratch_name(scratch: list[Name]) -> Name:
    """Return a name for one more temporary table, and add it to the list of those to be dropped."""
    scratch.append(scratch_table(f"scratch_{len(scratch)}"))
    return scratch[-1]


class RemoteTables:
    """Stands local relations in for the targets' tables that one statement reads, which are `names`."""

    def __init__(self, remotes: Remotes, transactor: Transactor, text: str) -> None:
        self._remotes, self._transactor, self._text = remotes, transactor, text
        self.names = tables_in(remotes, text)

    def empty(self, name: RemoteName, *, fresh: bool) -> str:
        """Return a query for a table's columns and no rows. Unless `fresh`, the columns that were last seen will do."""
        if fresh or name not in self._remotes.servers[name.target].last_seen:
            with self._remotes.reading(self._transactor, name.target) as server:
                self._describe(server, name)
        return no_rows(self._last_seen(name))

    def over(self, relations: Mapping[RemoteName, str], parameters: Mapping[str, object]) -> str:
        """Return the statement with these relations in the place of the tables, whose columns must have been seen."""
        servers, fields = self._remotes.servers, (field for name in relations for field in self._last_seen(name))
        return substitute(
            with_enum_constants(self._text, fields, parameters),
            lambda each: relations.get(name) if (name := remote_table(each.names, servers)) else None,
        )

    def copy(self, copies: Mapping[RemoteName, Name], reader: Callable[[], str]) -> None:
        """Copy the tables into new temporary ones, reading each target in one snapshot.

        `reader` is called once the copies exist, still empty, and returns the statement that will read them. Columns
        that it does not read are left NULL, and rows that cannot matter to it may be left out.
        """
        connection = self._transactor.db.connection
        with ExitStack() as stack:
            targets = dict.fromkeys(name.target for name in copies)
            servers = {each: stack.enter_context(self._remotes.reading(self._transactor, each)) for each in targets}
            described = {name: self._describe(servers[name.target], name) for name in copies}
            for name, fields in described.items():
                connection.execute(f"CREATE OR REPLACE TEMP TABLE {copies[name].sql} AS {no_rows(fields)}")
            demands = demands_on_tables(connection, reader())
            for name, fields in described.items():
                server, demand = servers[name.target], demands.get(copies[name], Demand())
                read = [field for at, field in enumerate(fields) if demand.columns is None or at in demand.columns]
                source = name.sql + where_clause(server, connection, fields, demand.condition)
                receive_rows(server, self._transactor, source, read, copies[name], fields[0])

    def _describe(self, server: Server, name: RemoteName) -> list[Field]:
        with self._remotes.absences.looking_for(str(name)):
            fields = self._remotes.servers[name.target].last_seen[name] = source_fields(server, name.sql)
        return fields

    def _last_seen(self, name: RemoteName) -> list[Field]:
        return self._remotes.servers[name.target].last_seen[name]


class RemoteSources:
    """The targets' tables that a view reads.

    The view's query calls a temporary macro for each, which makes it a source whose changes cannot be seen.
    """

    def __init__(self, remotes: Remotes, transactor: Transactor, view: View) -> None:
        self._transactor, self._typed = transactor, remotes.lakes.in_query(view.definition.query)
        self._tables = RemoteTables(remotes, transactor, self._typed)
        self._macros = {name: _macro(name, view) for name in self._tables.names}

    def to_bind(self, *, fresh: bool = False) -> str:
        """Return the query with its remote tables empty."""
        return self._query({name: self._tables.empty(name, fresh=fresh) for name in self._macros})

    def to_run(self, finish: Callable[[str], str]) -> str:
        """Return the query over copies of its remote tables, as `finish` rewrites it to be run.

        The copies last until the end of the run, or else of the statement, and are made once in that time.
        """
        transactor = self._transactor
        scratch = transactor.unit.scratch if transactor.unit and not transactor.db.scratch else transactor.db.scratch
        copies = {name: scratch_table(macro) for name, macro in self._macros.items()}

        def query() -> str:
            return finish(self._query({name: f"FROM {copy.sql}" for name, copy in copies.items()}))

        if missing := {name: copy for name, copy in copies.items() if copy not in scratch}:
            self._tables.copy(missing, query)
            scratch.extend(missing.values())
        return query()

    def label(self, source: str) -> str:
        """Return the name of the table that a call of one of the macros stands for, and any other source as it is."""
        return next((str(name) for name, macro in self._macros.items() if source == f"{macro}()"), source)

    def _query(self, rows: Mapping[RemoteName, str]) -> str:
        for name, macro in self._macros.items():
            definition = f"CREATE OR REPLACE TEMP MACRO {quote_name(macro)}() AS TABLE {rows[name]}"
            self._transactor.db.connection.execute(definition)
        calls = {name: f"(FROM {macro}())" for name, macro in self._macros.items()}
        return self._tables.over(calls, {}) if calls else self._typed


def _macro(name: RemoteName, view: View) -> str:
    """Name the macro for a table, with the prefix by which analysis knows the server's own table functions.

    A copy holds only what one query needs, so views with different queries or settings must not share the name.
    """
    identity = repr((name, view.definition.query, view.context))
    return f"pipeline_source_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
