"""The path of every statement: it is read, checked, routed to a target or kept here, and run."""

from functools import partial

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.pipeline.nodes import ShowFunction
from millpond_dialect.postgres.grants import GRANT_COMMANDS
from millpond_dialect.postgres.spellings import respell
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.access.checking import Checker, check_target_names
from millpond_engine.commands.access.granting import run_grant
from millpond_engine.commands.forbidden_functions import screened
from millpond_engine.commands.guards import check_binding, check_statement
from millpond_engine.commands.handlers import PipelineCommands, describe_pipeline
from millpond_engine.commands.loading import DatabaseLoader
from millpond_engine.commands.remote import routing
from millpond_engine.commands.rewrite.routing import rewrite_query
from millpond_engine.commands.router import Router
from millpond_engine.commands.sequence_rows import with_sequence_rows
from millpond_engine.commands.writes.routes import describe_write
from millpond_engine.commands.writes.serials import touches_serials
from millpond_engine.commands.writes.writer import Writer, effective_statement
from millpond_engine.duck import seam
from millpond_engine.duck.results import PendingQuery, Result, Values
from millpond_engine.duck.statements import run_plainly
from millpond_engine.publish.service import Publications
from millpond_engine.refresh.run import Refresher
from millpond_engine.schedule.scheduler import Scheduler
from millpond_engine.sources.feeds.service import Feeds
from millpond_engine.store.transactions.checkpoint_pause import Hold
from millpond_engine.store.transactions.retry import replaying
from millpond_engine.store.transactor import Transactor

_QUERIES = frozenset({"SELECT", "SHOW", "DESCRIBE", "SUMMARIZE"})


class Dispatcher:
    """Runs and describes the statements of clients and of scripts."""

    def __init__(
        self,
        refresher: Refresher,
        scheduler: Scheduler,
        publications: Publications,
        loader: DatabaseLoader,
        feeds: Feeds,
    ) -> None:
        self._binder, self._router = refresher.binder, Router(publications.publisher, refresher.binder)
        self.remotes = self._binder.remotes
        self._writer = Writer(self._binder, refresher.running, loader)
        self.admission = self._writer.admission
        self.assignments = self._writer.assignments
        self.check_deferred_keys = self._writer.check_deferred_keys
        self._pipeline = PipelineCommands(refresher, scheduler, publications, self._writer, feeds)
        self.deployer = self._pipeline.deployer
        self._checkers: dict[Transactor, Checker] = {}

    def execute(
        self,
        transactor: Transactor,
        typed: Statement,
        values: Values = None,
        *,
        repeatable: bool = True,
        checked_as: Statement | None = None,
    ) -> Result:
        """Read, check, route and run a statement. One that is not `repeatable` is never retried.

        One that the server has made to carry out a client's needs the privileges of `checked_as`, and not its own.
        """
        if transactor.transaction:
            transactor.transaction.require_usable()
        try:
            _await_connection(transactor)
            statement = _read(typed)
            check_target_names(transactor, statement, self.remotes.servers)
            check_statement(transactor, effective_statement(transactor, statement), values)
            if not effective_statement(transactor, statement).writes:
                self.admission.admit(transactor, effective_statement(transactor, statement))
            elif transactor.is_restricted and transactor.unit:
                self.authorize(transactor, checked_as or statement)
                self.admission.admit_ahead(transactor, effective_statement(transactor, statement), values)
            if transactor.is_restricted:
                route = partial(self._route, transactor, statement, values, repeatable)
                return self._checker(transactor).run(checked_as or statement, route, repeatable=repeatable)
            return self._route(transactor, statement, values, repeatable)
        except Exception as error:
            transactor.fail()
            raise transactor.translated(error, typed) from error
        finally:
            transactor.end_statement()

    def describe(self, transactor: Transactor, typed: Statement, values: Values) -> seam.Signature:
        """Return a statement's result columns and parameters without running it."""
        try:
            statement, describe = _read(typed), partial(self._describe, transactor)
            check_target_names(transactor, statement, self.remotes.servers)
            if transactor.is_restricted:
                self._checker(transactor).check_description(statement)
            if self._router.concerns(transactor, statement):
                return routing.describe(self.remotes, transactor, statement, values, describe)
            return describe(statement, values)
        except Exception as error:
            raise transactor.translated(error, typed) from error

    def authorize(self, transactor: Transactor, statement: Statement) -> None:
        """Raise the error that running the statement would give, if its user lacks a privilege that it needs."""
        check_target_names(transactor, statement, self.remotes.servers)
        if transactor.is_restricted:
            try:
                self._checker(transactor).check(statement)
            except duckdb.Error as error:
                raise transactor.translated(error, statement) from error

    def forget(self, transactor: Transactor) -> None:
        """Drop what has been kept about a session that is closing."""
        self._checkers.pop(transactor, None)

    def respelled(self, transactor: Transactor, statement: Statement) -> Statement:
        """Return the statement in DuckDB's spelling, apart from whatever a target will read."""
        return routing.keeping_targets_part(self.remotes, transactor, respell(statement), statement.text)

    def _checker(self, transactor: Transactor) -> Checker:
        return self._checkers.get(transactor) or self._checkers.setdefault(transactor, Checker(transactor))

    def _route(self, transactor: Transactor, statement: Statement, values: Values, repeatable: bool) -> Result:
        if self._router.concerns(transactor, statement):
            run = partial(self._run, transactor, repeatable=repeatable)
            return self._router.execute(transactor, statement, values, run)
        return self._run(transactor, statement, values, repeatable=repeatable)

    def _run(self, transactor: Transactor, statement: Statement, values: Values, *, repeatable: bool) -> Result:
        """Run a statement that concerns no target: as a pipeline statement, as a write, or as a read."""
        if statement.pipeline:
            transactor.sequences.stop()
            return replaying(transactor, partial(self._pipeline.run_pipeline, transactor, statement.pipeline, values))
        if statement.command in GRANT_COMMANDS:
            return run_grant(self._binder.functions, transactor, statement)
        if effective_statement(transactor, statement).writes:
            result = self._writer.run(transactor, statement, values, repeatable=repeatable)
        else:
            result = self._run_reading(transactor, statement, values)
        self._follow_session(transactor, statement)
        return result

    def _run_reading(self, transactor: Transactor, statement: Statement, values: Values) -> Result:
        """Run a statement that writes nothing. A query is returned unstarted, so that its reader can stream it."""
        transactor.take_snapshot()
        statement = self._with_functions(transactor, statement, executing=True)
        check_binding(transactor, statement, values)
        if transactor.unit:
            transactor.sequences.prepare(transactor.unit, effective_statement(transactor, statement))
        if answered := rewrite_query(self._binder, transactor, statement, values):
            return answered
        if statement.command in _QUERIES:
            return Result(PendingQuery(statement.text, values))
        if statement.command == "CHECKPOINT":
            transactor.await_pause(Hold.TRANSACTIONS)  # DuckDB would refuse it while the server's own is running.
        if statement.command == "COPY":
            with transactor.store.instance.uploads.completing(statement):
                return run_plainly(transactor.db.connection, statement, values)
        return run_plainly(transactor.db.connection, statement, values)

    def _describe(self, transactor: Transactor, statement: Statement, values: Values) -> seam.Signature:
        if statement.pipeline:
            return describe_pipeline(transactor, statement.pipeline, values)
        if touches_serials(statement) or statement.command in GRANT_COMMANDS:
            return seam.Signature([], [], [], "nothing", False)
        statement = self._with_functions(transactor, statement, executing=False)
        if statement.writes:
            return describe_write(transactor, statement, values)
        return seam.bind(transactor.db.connection, statement.text, values=values)

    def _with_functions(self, transactor: Transactor, statement: Statement, *, executing: bool) -> Statement:
        statement = with_sequence_rows(transactor, statement)
        effective = effective_statement(transactor, statement)
        return self._binder.functions.provide_functions(transactor, statement, effective, executing=executing)

    def _follow_session(self, transactor: Transactor, statement: Statement) -> None:
        """Record what USE, PREPARE or DEALLOCATE has just changed in DuckDB's session."""
        if statement.command == "USE":
            transactor.db.settings.follow_search_path()
            transactor.db.forget_schema()
        elif statement.command == "PREPARE" and statement.prepared_name:
            transactor.db.prepared[statement.prepared_name] = statement
        elif statement.command == "DEALLOCATE" and statement.prepared_name:
            transactor.db.prepared.pop(statement.prepared_name, None)
            self._writer.prepared_targets(transactor).pop(statement.prepared_name, None)


def _await_connection(transactor: Transactor) -> None:
    """Wait out a checkpoint, and reconnect if the database has been opened again."""
    transactor.db.require_not_cancelled()
    transactor.await_pause(Hold.STATEMENTS)
    transactor.db.follow_instance()


def _read(typed: Statement) -> Statement:
    """Return the statement to run for the one that was typed, which for a SHOW of a monitoring function is a query."""
    statement = screened(typed)
    if isinstance(show := statement.pipeline, ShowFunction):
        return classify(f"FROM {quote_name(show.function)}({show.arguments})")
    return statement
