"""The one place where a statement is checked against its user's privileges."""

import time
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from functools import partial

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.grants import Privilege
from millpond_engine.commands.access.allowed import refusal
from millpond_engine.commands.access.macros import Macros
from millpond_engine.commands.access.needs import Access, find_access
from millpond_engine.commands.writes.writer import effective_statement
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.duck.results import PendingQuery, Result
from millpond_engine.model.names import Name
from millpond_engine.model.privileges import Role, is_granted
from millpond_engine.remote.references import target_names
from millpond_engine.store.schema_cache import SchemaCache
from millpond_engine.store.transactor import Transactor

_LONGEST_CACHED = 16_384
_DDL_POLL_SECONDS = 0.002


def check_target_names(transactor: Transactor, statement: Statement, targets: Collection[str]) -> None:
    """Refuse a target's table to all but read-write users, since it would be read with the server's credentials."""
    if transactor.role is Role.READ_WRITE or statement.words.isdisjoint(targets):
        return
    if names := target_names(statement.tokens, targets):
        hint = "Only a read-write user may name a target's tables. Others can read a materialized view of them."
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f"permission denied for target {names[0][0].value}", hint=hint)


def has_privilege(transactor: Transactor, table: Name, privilege: Privilege) -> bool:
    """Return whether grants allow this. A transaction's snapshot and the latest commit must both do so."""
    if not transactor.is_restricted:
        return True
    catalogs = transactor.catalog, transactor.store.catalog
    return all(is_granted(each.structure.grants, transactor.user, table, privilege) for each in catalogs)


def require_privilege(transactor: Transactor, table: Name, *privileges: Privilege) -> None:
    """Raise 42501 unless grants allow at least one of the privileges."""
    if not any(has_privilege(transactor, table, each) for each in privileges):
        kind = "view" if relation_kind(transactor.db.connection, table) == "view" else "table"
        kind = "materialized view" if table in transactor.catalog.structure.view_at else kind
        detail = f'User "{transactor.user}" has no {privileges[0]} privilege on {table.schema}.{table.name}.'
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f"permission denied for {kind} {table.name}", detail=detail)


class Checker:
    """Checks one restricted session's statements. What each one needs is cached, and the grants never are."""

    def __init__(self, transactor: Transactor) -> None:
        self.transactor = transactor
        self._macros = Macros(transactor)
        self._found: SchemaCache[Hashable, Access] = SchemaCache(lambda access: access.tables, limit=256)
        self._prepared: dict[str, Access] = {}

    def run(self, statement: Statement, execute: Callable[[], Result], *, repeatable: bool) -> Result:
        """Check the statement and call `execute`, so that its names mean the same for the check and for the run."""
        transactor = self.transactor
        if effective_statement(transactor, statement).writes and transactor.unit is None:
            return transactor.atomically(lambda unit: self._run(statement, execute), repeatable=repeatable)
        transactor.take_snapshot()
        return self._run(statement, execute)

    def _run(self, statement: Statement, execute: Callable[[], Result]) -> Result:
        while True:
            permit = Permit(self, statement)
            result = execute()
            if statement.command == "PREPARE" and statement.prepared_name:
                self._prepared[statement.prepared_name] = permit.access
            if self.transactor.unit:
                return result
            if isinstance(result.rows, PendingQuery):
                return replace(result, rows=replace(result.rows, permit=permit))
            if permit.holds():
                return result

    def check(self, statement: Statement) -> None:
        """Refuse a statement now that would be refused when it is run."""
        self.require(self.access(statement))

    def check_description(self, statement: Statement) -> None:
        """Refuse to describe a statement unless the user has some privilege on each of its tables."""
        for table in self.access(statement).tables:
            require_privilege(self.transactor, table, *Privilege)

    def require(self, access: Access) -> None:
        for table, privilege in access.needs:
            require_privilege(self.transactor, table, privilege)
        for view in access.insecure:
            if view not in self.transactor.catalog.structure.view_at:
                raise refusal(f"view {view.name}, which is not SECURE", "Granting SELECT on it again makes it so.")

    def access(self, statement: Statement) -> Access:
        transactor = self.transactor
        find = partial(find_access, transactor, self._macros, statement)
        key = statement.text, transactor.db.settings.context.search_path
        access = self._found.get(transactor, key, find) if len(statement.text) <= _LONGEST_CACHED else find()
        for name in access.executed & transactor.db.prepared.keys():
            # DuckDB may keep the tables that PREPARE found, or look for them again.
            for body in (self._prepared[name], self.access(transactor.db.prepared[name])):
                access = access.including(body)
        if statement.command == "EXPLAIN" and access.insecure:
            raise refusal(f"EXPLAIN of view {min(view.name for view in access.insecure)}")
        return access


class Permit:
    """A check that has passed, and that holds until DDL changes what one of the statement's names means."""

    def __init__(self, checker: Checker, statement: Statement) -> None:
        self._checker, self._statement = checker, statement
        self._commits = checker.transactor.store.commits
        self.renew()

    def renew(self) -> None:
        """Check the statement again. In a transaction this takes the snapshot, after which no DDL matters."""
        transactor = self._checker.transactor
        while True:
            self._tick = self._commits.tick()
            self.access = self._checker.access(self._statement)
            if transactor.unit:
                transactor.unit.fix_snapshot(self.access.tables)
            try:
                self._checker.require(self.access)
            except SqlError:
                if self.holds():
                    raise
            else:
                if self.holds():
                    return
            transactor.db.require_not_cancelled()
            time.sleep(_DDL_POLL_SECONDS)

    def holds(self) -> bool:
        changed_at = self._commits.schema_changed_at(self.access.names)
        return changed_at is not None and changed_at < self._tick
