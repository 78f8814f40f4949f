"""One client's view of the catalog."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import duckdb

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold
from millpond_engine.api import Session, translate
from millpond_engine.codecs.rows import RowStream
from millpond_proxy.pgcatalog.facts import Facts
from millpond_proxy.pgcatalog.origins import Origins
from millpond_proxy.pgcatalog.quoted_oids import with_oids, without_oids
from millpond_proxy.pgcatalog.remote_names import masked, unmasked
from millpond_proxy.pgcatalog.routing import Translation, route, with_nested_queries
from millpond_proxy.pgcatalog.side_effects import SideEffects
from millpond_proxy.pgcatalog.snapshot import Snapshot
from millpond_proxy.protocol.replies import Origin
from millpond_proxy.settings.store import SessionSettings


class Catalog:
    """Translates one client's catalog queries, and creates what they read on first use.

    `translate` and `origins` run statements, so the connection must be free.
    """

    def __init__(self, session: Session, settings: SessionSettings) -> None:
        self._session = session
        self._settings = settings
        self._is_used = False

    @cached_property
    def _side_effects(self) -> SideEffects:
        self._is_used = True
        return SideEffects(self._session, self._settings)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self._session, Facts(self._session, self._settings, self._side_effects.secret))

    @cached_property
    def _origins(self) -> Origins:
        return Origins(self._session, self._snapshot)

    def translate(self, statement: Statement, declared: Sequence[int], *, is_postgres: bool) -> Translation:
        """Return the statement to describe or run instead, and bring what it reads up to date for that one use."""
        statement, oids = without_oids(statement)
        translation = self._with_catalog(statement)
        statement, types, dialects = translation.statement, translation.column_types, self._session.dialects
        if translation.reads_only_catalog:
            statement, jsonb_types, *_ = dialects.translate_catalog_query(statement, declared)
            types = jsonb_types | types
        elif not is_postgres:  # Otherwise the whole statement is about to be translated.
            statement = with_nested_queries(statement, lambda x: dialects.translate_catalog_query(x, declared)[0])
        return replace(translation, statement=with_oids(statement, oids), column_types=types)

    def _with_catalog(self, statement: Statement) -> Translation:
        targets = self._session.targets.names
        if statement.words.isdisjoint(targets):
            translation = route(statement)
        else:
            translation = route(masked(statement, targets))
            translation = replace(translation, statement=unmasked(translation.statement, targets))
        if not translation.needs:
            return translation
        session = self._session
        if session.transaction:
            session.transaction.require_usable()
        self._side_effects.forget()
        try:
            self._require_current_database(translation)
            session.take_snapshot()
            self._snapshot.provide(translation.needs)
            if translation.is_cacheable and session.may_hide_builtins():
                return replace(translation, is_cacheable=False)
        except (duckdb.Error, OSError) as error:
            raise translate(error) from error
        return translation

    def cached_result(self, key: str, formats: Sequence[int]) -> RowStream | None:
        """Return the result that was cached under this key, if the session still sees the catalog that gave it."""
        self._side_effects.forget()
        self._session.take_snapshot()
        return self._snapshot.current_results().get(key, formats)

    def cache_result(self, key: str, translation: Translation, stream: RowStream) -> None:
        """Cache the result of the statement that was translated last, if nothing but the catalog can change it."""
        if translation.is_cacheable and translation.needs:
            self._snapshot.results.put(key, stream)

    def finish(self) -> None:
        """Apply the side effects of a translated statement that has run to its end."""
        if self._is_used:
            self._side_effects.finish()

    def abandon(self) -> None:
        """Drop the side effects of a statement that has failed, which the end of the next would otherwise apply."""
        if self._is_used:
            self._side_effects.forget()

    def origins(self, statement: Statement) -> list[Origin]:
        """Return the table's OID and the column's number for each result column, or zeros where it is computed.

        Where a star hides which column is which, the list has another length than the result, and must be ignored.
        """
        try:
            return self._origins.find(statement)
        except duckdb.Error as error:
            raise translate(error) from error

    def _require_current_database(self, translation: Translation) -> None:
        for name in translation.databases:
            if name != fold(self._snapshot.database):
                raise SqlError(
                    State.FEATURE_NOT_SUPPORTED,
                    f'the catalog of database "{name}" cannot be read from another database',
                    hint="Connect to that database, or use duckdb_tables() and duckdb_columns(), which cover them all.",
                )
