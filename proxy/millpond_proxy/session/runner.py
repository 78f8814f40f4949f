"""Translates, describes and runs the statements that go to the engine."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError
from millpond_dialect.pipeline.dumps import is_dumped_view
from millpond_dialect.pipeline.originals import noting_originals
from millpond_engine.api import PLAN_COLUMN, Result, SchemaCache, Session, Values, plan_type, refuse_ambiguous_like
from millpond_engine.codecs.rows import Column, RowStream, describe, retyped
from millpond_proxy.parameters.constants import Constants
from millpond_proxy.parameters.inference import infer_parameters
from millpond_proxy.parameters.model import Parameter
from millpond_proxy.parameters.signature import sample_signature
from millpond_proxy.pgcatalog import Catalog, Translation, result_key
from millpond_proxy.protocol.replies import Origin
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal, Portals
from millpond_proxy.session.request import Request, parse_request
from millpond_proxy.session.transactions import Transactions
from millpond_proxy.settings.store import SessionSettings

_WITHOUT_ROWS = (
    *("CREATE", "DROP", "ALTER", "COMMENT", "ATTACH", "DETACH", "CHECKPOINT", "FORCE", "VACUUM", "ANALYZE"),
    *("SET", "RESET", "TRUNCATE", "EXPORT", "IMPORT", "INSTALL", "LOAD", "GRANT", "REVOKE"),
)
_CANNOT_BE_UNDONE = ("CREATE SOURCE", "ALTER SOURCE", "DROP SOURCE")
_REPEATABLE = (
    *("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE"),
    *("CREATE", "DROP", "ALTER", "COMMENT", "SET CONSTRAINTS"),
)


class Runner:
    """Passes one client's statements to the engine."""

    def __init__(
        self, session: Session, settings: SessionSettings, portals: Portals, transactions: Transactions
    ) -> None:
        self._session, self._settings, self._portals, self._transactions = session, settings, portals, transactions
        self.catalog = Catalog(session, settings)
        self._inferred: SchemaCache[Hashable, list[Parameter]] = SchemaCache()
        self._constants = Constants(session)

    def translate(self, request: Request, declared: Sequence[int] = ()) -> Translation:
        """Free the connection, and return the statement to run for a request. `declared` has its parameters' OIDs."""
        self._free_connection()
        targets = self._session.targets
        if not targets.may_be_involved(request.statement):
            return self._for_here(request, declared)
        if remote := targets.remote_statement(request.statement, request.text, declared):
            return Translation(remote)
        translation = self._for_here(request, declared)
        return replace(translation, statement=targets.with_typed_parts(translation.statement, request.text))

    def runs_on_target(self, request: Request) -> bool:
        return self._session.targets.remote_statement(request.statement, request.text) is not None

    def _for_here(self, request: Request, declared: Sequence[int]) -> Translation:
        statement = self._session.with_domains(request.statement)
        if "ctid" in statement.words and self._is_postgres:
            statement = self._session.with_row_ids(statement)
        self._session.is_postgres = self._is_postgres
        is_postgres = self._is_postgres and not is_dumped_view(request.text, statement.command)
        translation, dialects = Translation(statement), self._session.dialects
        dialects.follow_temporary_views(statement)
        if request.reads_catalog:
            translation = self.catalog.translate(statement, declared, is_postgres=is_postgres)
            statement = translation.statement
        is_translated = is_postgres or request.uses_additions or dialects.must_keep_settings(statement)
        is_execute = statement.command == "EXECUTE"
        if is_execute or (not translation.reads_only_catalog and (is_translated or dialects.meets_jsonb(statement))):
            statement, columns, parameters, presentation, check = (
                dialects.execute(statement, is_postgres=is_postgres)
                if is_execute
                else dialects.translate(statement, declared, is_postgres=is_postgres)
            )
            if columns or parameters or presentation or check:
                columns, parameters = columns | translation.column_types, parameters | translation.parameter_types
                translation = replace(
                    translation,
                    column_types=columns,
                    parameter_types=parameters,
                    presentation=presentation,
                    check_values=check,
                )
        typed = self._constants.typed(statement, declared)
        if typed.pipeline and request.statement.pipeline:
            pipeline = noting_originals(typed.pipeline, request.statement.pipeline, is_postgres=is_postgres)
            typed = replace(typed, pipeline=pipeline)
        return translation if typed is translation.statement else replace(translation, statement=typed)

    @property
    def _is_postgres(self) -> bool:
        return self._settings.get("sql_dialect") == "postgres"

    def parameters(self, request: Request, declared: tuple[int, ...]) -> list[Parameter]:
        """Infer a statement's parameters. The answer is cached, since many drivers parse again for every run."""
        infer = partial(self._infer, request, declared)
        key = request, declared, self._settings.get("search_path"), self._is_postgres
        return self._inferred.get(self._session, key, infer) if request.is_cached else infer()

    def _infer(self, request: Request, declared: Sequence[int]) -> list[Parameter]:
        translation = self.translate(request, declared)
        count = max(len(declared), *translation.parameter_types, 0)
        given = [*declared, *[0] * (count - len(declared))]
        typed = [oid or translation.parameter_types.get(number, 0) for number, oid in enumerate(given, 1)]
        return infer_parameters(self._session, translation.statement, typed)

    def columns(self, request: Request, parameters: Sequence[Parameter], values: Values = None) -> list[Column] | None:
        if _gives_no_rows(request.statement):
            return None
        return self._describe(self.translate(request, [each.declared for each in parameters]), parameters, values)

    def _describe(
        self, translation: Translation, parameters: Sequence[Parameter], values: Values
    ) -> list[Column] | None:
        statement = translation.statement
        if values or not parameters:
            bound = self._session.describe(statement, values)
        else:
            bound = sample_signature(self._session, statement, parameters)
        if bound.deferred and statement.command == "SELECT" and not (statement.writes or bound.writes):
            return self._columns_from_data(statement, values)
        if bound.return_type != "query_result":
            return None
        if self._gives_query_plan(statement):
            return describe([PLAN_COLUMN], [self._session.parse_type(plan_type(statement))])
        columns = retyped(describe(bound.names, bound.types), translation.column_types)
        return translation.presentation.renamed(columns) if translation.presentation else columns

    def _gives_query_plan(self, statement: Statement) -> bool:
        return statement.command == "EXPLAIN" and not statement.pipeline and self._is_postgres

    def _columns_from_data(self, statement: Statement, values: Values) -> list[Column] | None:
        """Run a query to learn its columns. Those of a PIVOT with no IN list depend on the data."""
        rows = self._session.execute(statement, values).rows
        if rows is None:
            return None
        stream = self._session.stream(rows)
        stream.close()
        return stream.columns

    def origins(self, request: Request) -> list[Origin]:
        """Return the origin of each result column, or an empty list if they are not known."""
        if request.reads_catalog or request.statement.command != "SELECT":
            return []
        return self.catalog.origins(self.translate(request).statement)

    def run(self, portal: Portal) -> Outcome:
        request, described = portal.prepared.request, portal.prepared.described
        key = None if self._session.iso_intervals else _result_key(portal)
        if key and (cached := self._cached_result(key, portal)):
            return Outcome(request.statement.command, cached)
        translation = self.translate(request, portal.prepared.declared)
        self._check_patterns(translation.statement, portal.values)
        if translation.check_values:
            translation.check_values(portal.values)
        is_described = self._is_postgres and request.statement.command == "SELECT" and not request.reads_catalog
        origins = self.catalog.origins(translation.statement) if is_described else []
        try:
            result = self._execute(translation.statement, portal.values)
        except SqlError as error:
            if translation.statement.text != request.text:
                error.position = None
            raise
        if result.rows is not None and self._gives_query_plan(translation.statement):
            result = self._session.as_query_plan(translation.statement, result)
        if result.rows is None:
            return Outcome(request.statement.command, count=result.count)
        stream = self._session.stream(result.rows, portal.formats, described, translation.column_types)
        if translation.presentation:
            stream.present(translation.presentation)
        if _gives_no_rows(request.statement):
            stream.skip()
            return Outcome(request.statement.command)
        if key:
            self.catalog.cache_result(key, translation, stream)
        return Outcome(request.statement.command, stream, result.count, origins=origins)

    def _check_patterns(self, statement: Statement, values: Values) -> None:
        """Refuse a LIKE that the two dialects would read differently, unless a target may be the one to read it."""
        has_like = "like" in statement.words or "ilike" in statement.words
        may_escape = has_like and (values or "\\" in statement.text)
        if may_escape and not self._is_postgres and not self._session.targets.are_named_in(statement):
            refuse_ambiguous_like(statement, values)

    def _cached_result(self, key: str, portal: Portal) -> RowStream | None:
        self._free_connection()
        return self.catalog.cached_result(key, portal.formats)

    def _free_connection(self) -> None:
        """Make the connection ready for a statement, with the search path that is due."""
        self._portals.free_connection()
        self._settings.search_path.catch_up()

    def command(self, text: str) -> None:
        """Run a statement that the proxy wrote. It passes the engine's checks like any other."""
        self._execute(classify(text), None)

    def fetch(self, text: str, declared: Sequence[int], values: Values) -> list[dict[str, Any]]:
        """Run a query that the server has made from a client's, in the client's dialect, and return its rows."""
        try:
            return self._session.fetch(self.translate(parse_request(text), declared).statement, values)
        except SqlError as error:
            error.position = None
            raise

    def _execute(self, statement: Statement, values: Values) -> Result:
        if self._session.transaction is None or (statement.command == "SELECT" and not statement.writes):
            return self._session.execute(statement, values)
        if statement.command in _CANNOT_BE_UNDONE:
            self._transactions.forbid_block(statement.command)
        may_be_remote = self._session.targets.may_be_involved(statement)
        if statement.pipeline or may_be_remote or not statement.command.startswith(_REPEATABLE):
            self._transactions.journal.give_up()
        return self._transactions.journal.run(partial(self._session.execute, statement, values))


def _result_key(portal: Portal) -> str | None:
    """Return the key under which a catalog query's result may be cached, or None for any other statement."""
    prepared, request = portal.prepared, portal.prepared.request
    if not request.reads_catalog or request.statement.command != "SELECT":
        return None
    return result_key(request.text, prepared.declared, portal.values, prepared.described)


def _gives_no_rows(statement: Statement) -> bool:
    """Return whether PostgreSQL answers this statement without rows. For some, DuckDB gives an empty table."""
    return not statement.pipeline and statement.command.startswith(_WITHOUT_ROWS)
