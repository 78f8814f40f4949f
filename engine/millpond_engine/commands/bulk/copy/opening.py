"""Checking a COPY statement, and starting the load or the query that it asks for."""

from collections.abc import Callable
from dataclasses import astuple, replace
from typing import NamedTuple

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.lexed import lex
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.tokens import dotted
from millpond_dialect.quoting import quote_name
from millpond_engine.codecs.batches import Batches, open_batches
from millpond_engine.codecs.copy.format import CopyFormat
from millpond_engine.codecs.rows import Results
from millpond_engine.commands.access.checking import check_target_names
from millpond_engine.commands.bulk.copy.columns import name_list, table_columns
from millpond_engine.commands.bulk.copy.load import CopyIn
from millpond_engine.commands.bulk.copy.relay import CopyToTarget, stored_names
from millpond_engine.commands.bulk.copy.syntax import Copy, parse_copy
from millpond_engine.commands.dispatch import Dispatcher
from millpond_engine.commands.guards import check_statement
from millpond_engine.commands.remote.routing import keeping_targets_part
from millpond_engine.remote.postgres.tables import Table, require_distinct_names, require_table
from millpond_engine.remote.references import remote_table
from millpond_engine.store.transactor import Transactor


class CopyRows(NamedTuple):
    """The running query of a COPY TO, and how its rows are to be written. `encoding` is Python's name for it."""

    batches: Batches
    format: CopyFormat
    has_header: bool
    encoding: str


class Copies:
    """Opens one client's COPY statements. `results` tells how PostgreSQL would write a query's columns."""

    def __init__(self, dispatcher: Dispatcher, transactor: Transactor, results: Callable[[Statement], Results]) -> None:
        self._results = results
        self._dispatcher, self._transactor, self._remotes = dispatcher, transactor, dispatcher.remotes

    def open(self, statement: Statement, typed: str) -> CopyIn | CopyRows:
        """Open a COPY over the wire. `statement` is in DuckDB's spelling, and `typed` is the client's text."""
        copy = parse_copy(typed)
        assert copy is not None
        check_target_names(self._transactor, classify(typed), self._remotes.servers)
        if table := self._remote_table(typed):
            columns = copy.columns or (() if copy.is_from else tuple(stored_names(table)))
            copy = replace(copy, table=astuple(table.name), columns=columns)
        else:
            copy = self._respelled(statement, copy)
        if not copy.is_from:
            return self._query(copy)
        check_statement(self._transactor, statement, None)  # before the client has sent its data for nothing
        if table:
            return CopyToTarget(self._dispatcher, self._transactor, copy, table)
        return CopyIn(self._dispatcher, self._transactor, copy)

    def _remote_table(self, text: str) -> Table | None:
        """Return the table that is copied, if it is a target's."""
        tokens = lex(text).tokens
        name = remote_table(dotted(tokens, 1 + (tokens[1].key == "binary")), self._remotes.servers)
        if name is None:
            return None
        with self._remotes.reading(self._transactor, name.target) as server:
            table = require_table(server, name)
        require_distinct_names(str(name), table.fields)
        return table

    def _respelled(self, statement: Statement, typed: Copy) -> Copy:
        """Return the COPY in DuckDB's spelling, apart from the parts of its query that a target runs."""
        copy = parse_copy(statement.text)
        assert copy is not None
        if not (copy.query and typed.query):
            return copy
        query = keeping_targets_part(self._remotes, self._transactor, classify(copy.query), typed.query)
        return replace(copy, query=query.text)

    def _query(self, copy: Copy) -> CopyRows:
        dispatcher, transactor, options = self._dispatcher, self._transactor, copy.options
        query = classify(copy.query or self._whole_table(copy))
        if query.command != "SELECT" and dispatcher.describe(transactor, query, None).return_type != "query_result":
            raise SqlError(State.FEATURE_NOT_SUPPORTED, "COPY query must return rows", hint="Add a RETURNING clause.")
        types, presentation = self._results(query) if transactor.is_postgres else Results({})
        rows = dispatcher.execute(transactor, query).rows
        assert rows is not None
        batches = open_batches(rows, transactor.db.connection, types or None)
        batches = presentation.applied(batches) if presentation else batches
        try:
            return CopyRows(batches, options.format(batches.names), options.header, options.encoding)
        except SqlError:
            batches.reader.close()
            raise

    def _whole_table(self, copy: Copy) -> str:
        columns = table_columns(self._dispatcher, self._transactor, copy.table, copy.columns)
        return f"SELECT {name_list(list(columns))} FROM {quote_name(*copy.table)}"
