"""The temporary views through which SQL reads lake tables. Each is made just before a statement or a run needs it."""

from contextlib import suppress
from weakref import WeakKeyDictionary

import duckdb

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError
from millpond_engine.duck import seam
from millpond_engine.duck.db import Db
from millpond_engine.model.lakes import LakeName
from millpond_engine.remote.lakes.lakes import Lakes
from millpond_engine.remote.lakes.snapshot import Snapshot
from millpond_engine.store.transactions.block import Transaction
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

_Holder = Unit | Transaction


class LakeViews:
    """Points each view at a snapshot. A transaction keeps the first that it reads, even when it is replayed."""

    def __init__(self, lakes: Lakes) -> None:
        self.lakes = lakes
        self._pinned: WeakKeyDictionary[_Holder, dict[LakeName, Snapshot]] = WeakKeyDictionary()
        self._defined: WeakKeyDictionary[Db, dict[LakeName, str]] = WeakKeyDictionary()

    def snapshot(self, holder: _Holder | None, name: LakeName) -> Snapshot:
        pinned = self._pinned.setdefault(holder, {}) if holder else {}
        if name not in pinned:
            with self.lakes.absences.looking_for(str(name)):
                pinned[name] = self.lakes.table(name).current()
        return pinned[name]

    def define(self, db: Db, holder: _Holder | None, name: LakeName) -> None:
        """Make the table's view read the snapshot that the transaction is to see."""
        query, defined, view = self.snapshot(holder, name).query, self._defined.setdefault(db, {}), name.view
        if defined.get(name) != query or view.name not in db.provided:
            db.provided.discard(view.name)
            db.query(f"CREATE OR REPLACE TEMP VIEW {view.sql} AS {query}")
            db.provided.add(view.name)
            defined[name] = query

    def advance(self, unit: Unit, name: LakeName) -> None:
        """Have a transaction that has itself committed to the table read its latest snapshot."""
        self._pinned.get(unit, {}).pop(name, None)
        self.define(unit.db, unit, name)

    def provide(self, transactor: Transactor, name: LakeName, statement: Statement) -> None:
        """Define a view that the statement may read. A table that cannot be read is an error only if it does."""
        db = transactor.db
        if statement.command.startswith(("DROP", "COMMENT")):
            return
        try:
            self.define(db, self._holder(transactor, name, statement), name)
        except SqlError:
            db.provided.discard(name.view.name)
            db.query(f"DROP VIEW IF EXISTS {name.view.sql}")
            if name.view.name in statement.words or _lacks(db, statement, name.view.name):
                raise

    def _holder(self, transactor: Transactor, name: LakeName, statement: Statement) -> _Holder | None:
        """Return what keeps the statement's snapshot. A block shares its snapshots with each unit that it has."""
        transaction, unit = transactor.transaction, transactor.unit
        if transaction is None:
            return unit
        pinned = self._pinned.setdefault(transaction, {})
        if unit:
            pinned.update(self._pinned.get(unit, {}) | pinned)
            self._pinned[unit] = pinned
            return unit
        pinned.pop(name, None)
        return transaction if statement.writes else None  # The block's first write is about to open its unit.


def _lacks(db: Db, statement: Statement, view: str) -> bool:
    """Return whether the statement fails to bind for want of this view."""
    with suppress(duckdb.ProgrammingError):
        try:
            seam.bind(db.connection, statement.text)
        except duckdb.CatalogException as error:
            return view in str(error)
    return False
