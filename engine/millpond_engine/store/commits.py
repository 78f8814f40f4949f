"""A logical clock that records when each table was last written and each name last redefined.

A view need not read the log of a table that has not been written since the view's last snapshot.
"""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from millpond_engine.model.names import Name
from millpond_engine.store.locks.modes import Mode
from millpond_engine.store.locks.rows import MOST_ROW_LOCKS, Rows
from millpond_engine.store.row_changes import RowChanges
from millpond_engine.store.ticks import Ticks

ANY_NAME = ""
"""The name that counts as redefined by DDL that can change the meaning of any name, such as ATTACH."""

CHANGING = (Mode.FOR_NO_KEY_UPDATE, Mode.FOR_UPDATE)
_HOLD_BACK_SECONDS = 1.0


@dataclass(eq=False)
class Footprint:
    """What one transaction writes. It is recorded before each statement runs, so it may be more than really changed.

    `triggered` are the unqualified names that clients' triggers may write. `altered` are the tables whose catalog
    entries it changes; a name with empty parts stands for a whole schema or database. `updated` are those whose rows it
    may have updated in place, and `indexed` those that it has created an index on.
    `changes` has the rows that clients' statements update, delete or refer to, by the mode in which they are locked,
    and `inserted` and `upserted` the tables that they add rows to.
    A SERIALIZABLE transaction has the unqualified names that it has read since the tick `reads_since` in `reads`.
    """

    tables: set[Name] = field(default_factory=set)
    whole_databases: set[str] = field(default_factory=set)
    triggered: set[str] = field(default_factory=set)
    altered: set[Name] = field(default_factory=set)
    updated: set[Name] = field(default_factory=set)
    indexed: set[Name] = field(default_factory=set)
    redefined: set[str] = field(default_factory=set)
    removals: dict[Name, tuple[int, str]] = field(default_factory=dict)
    changes: dict[tuple[Name, Mode], list[Rows | None]] = field(default_factory=dict)
    inserted: set[Name] = field(default_factory=set)
    upserted: set[Name] = field(default_factory=set)
    reads: Collection[str] = ()
    reads_since: int = 0
    changes_schema: bool = False
    rewrites_keys: bool = False
    drops_indexes: bool = False
    first_write: int = 0
    committed_at: int = 0
    is_committing: bool = False

    def includes(self, table: Name) -> bool:
        return table in self.tables or table.key[0] in self.whole_databases

    def writes_named(self, names: Collection[str]) -> bool:
        """Return whether it may write or redefine one of these unqualified names. `ANY_NAME` among them means any."""
        written = {*(table.key[2] for table in self.tables), *self.triggered, *self.redefined}
        return bool(written and names) and (ANY_NAME in names or ANY_NAME in written or not written.isdisjoint(names))

    def note_change(self, table: Name, mode: Mode, rows: Rows | None) -> None:
        changes = self.changes.setdefault((table, mode), [])
        if rows is None or len(changes) >= MOST_ROW_LOCKS:
            changes[:] = [None]
        elif changes != [None]:
            changes.append(rows)

    def all_changes(self) -> dict[tuple[Name, Mode], list[Rows | None]]:
        """Return its `changes`, and every row of each table that it writes in a way that has not been described."""
        described = self.inserted.union(table for table, mode in self.changes if mode in CHANGING)
        return self.changes | {(table, Mode.FOR_UPDATE): [None] for table in self.tables - described}

    def writes_any(self, altered: Iterable[Name]) -> bool:
        """Return whether it may write one of these tables, or a table in one of these schemas or databases."""
        for name in altered:
            prefix = tuple(filter(None, name.key))
            if name.key[2] in self.triggered or any(table.key[: len(prefix)] == prefix for table in self.tables):
                return True
        return False

    def redefines(self, names: Collection[str] | None) -> bool:
        """Return whether its DDL touches one of these folded names, or with None, whether it has any DDL."""
        if names is None:
            return self.changes_schema
        return ANY_NAME in self.redefined or not self.redefined.isdisjoint(names)


class Commits:
    """Tracks the open writers and what the committed ones wrote. `tick` returns the clock's next number."""

    def __init__(self) -> None:
        self.tick: Callable[[], int] = itertools.count(1).__next__
        self._started = self.tick()
        self._written: Ticks[Name] = Ticks(self._started)
        self._databases: Ticks[str] = Ticks()
        self._redefined: Ticks[str] = Ticks(self._started)
        self.removals: dict[Name, tuple[int, str]] = {}
        """When each table that a view reads was last dropped, renamed or replaced, and which of these it was."""
        self._altered: Ticks[Name] = Ticks()
        self._last_alteration = 0
        self._named: Ticks[str] = Ticks(self._started)
        self._rows = RowChanges()
        self._held_back: list[Collection[str]] = []
        self._open: set[Footprint] = set()
        self._changing_schema: frozenset[Footprint] = frozenset()
        self._ended = threading.Condition()
        self.last_write = self.last_redefinition = self.last_schema_change = self._started

    def open(self, footprint: Footprint) -> None:
        """Register a transaction as a writer, before its first write."""
        if not footprint.first_write:
            with self._ended:
                footprint.first_write = self.tick()
                self._open.add(footprint)

    def close(self, footprint: Footprint, *, committed: bool) -> None:
        """Record the end of a transaction. Pass `committed` if it may have committed."""
        if not footprint.first_write:
            return
        with self._ended:
            if committed:
                self._record(footprint, self.tick())
            self._open.discard(footprint)
            if footprint.changes_schema:
                self._changing_schema -= {footprint}
            self._ended.notify_all()

    def _record(self, footprint: Footprint, now: int) -> None:
        self.last_write = footprint.committed_at = now
        self.removals.update(footprint.removals)
        self._written.set(footprint.tables, now)
        self._databases.set(footprint.whole_databases, now)
        if footprint.tables or footprint.redefined:
            self._named.set([ANY_NAME, *(table.key[2] for table in footprint.tables), *footprint.triggered], now)
        self._rows.inserted.set(footprint.inserted, now)
        for key, changes in footprint.all_changes().items():
            self._rows.record(key, changes, now)
        if footprint.redefined:
            self._redefined.set(footprint.redefined, now)
            self.last_redefinition = now
        if footprint.altered:
            self._altered.set(footprint.altered, now)
            self._last_alteration = now
        if footprint.changes_schema:
            self.last_schema_change = now

    def forget(self, before: int, tables: Collection[Name], databases: Collection[str]) -> None:
        """Drop records from before the oldest open transaction's tick, except those of these tables and databases."""
        with self._ended:
            self._written.forget(before, tables)
            self._databases.forget(before, databases)
            self._redefined.forget(before)
            self._altered.forget(before)
            self._named.forget(before, [ANY_NAME])
            self._rows.forget(before)
            self.removals = {
                table: each for table, each in self.removals.items() if table in tables or each[0] > before
            }

    def start_commit(self, footprint: Footprint, tick: int) -> str | None:
        """Mark a transaction as committing, or else return what another has done since `tick` that forbids it.

        A table that it wrote must not have been altered.
        DuckDB would refuse such a commit too, but cannot always undo the half that it has done by then, and invalidates
        the whole database. That takes an update of an indexed table with triggers, which `rewrites_keys`. Two
        transactions' DDL can clash at commit in more ways than can be listed, so with it any overlap counts.
        """
        with self._ended:
            if self._held_back:
                self._ended.wait_for(lambda: not any(map(footprint.writes_named, self._held_back)), _HOLD_BACK_SECONDS)
            altered = [name for each in self._open if each is not footprint for name in each.altered]
            if self._last_alteration > tick:
                altered += self._altered.after(tick)
            may_clash = footprint.rewrites_keys and bool(footprint.redefined) and self._has_other_ddl(footprint, tick)
            if may_clash or footprint.writes_any(altered):
                return "what this transaction writes was altered, or had a view put on it,"
            if footprint.reads and not self._is_serializable(footprint):
                return "a table that this transaction read was written"
            footprint.is_committing = True
            return None

    def _is_serializable(self, own: Footprint) -> bool:
        """Return whether a writer would have done the same if it had run wholly at this moment.

        Two that commit at once may become visible in either order, so neither may have read what the other writes.
        """
        if not (own.tables or own.redefined):
            return True  # It takes its place in the serial order at its snapshot.
        is_read = any(each.is_committing and own.writes_named(each.reads) for each in self._open)
        return not is_read and not self.named_since(own.reads, own.reads_since)

    @contextmanager
    def holding_back(self, names: Collection[str]) -> Iterator[None]:
        """Delay, for a second at most, the commits that write these unqualified names."""
        with self._ended:
            self._held_back.append(names)
        try:
            yield
        finally:
            with self._ended:
                self._held_back.remove(names)
                self._ended.notify_all()

    def _has_other_ddl(self, own: Footprint, tick: int) -> bool:
        others = (each for each in self._open if each is not own)
        return self.last_redefinition > tick or any(each.is_committing and each.redefined for each in others)

    def start_altering(self, footprint: Footprint, tables: Collection[Name], seconds: float) -> bool:
        """Record that the tables are being altered. Return False if a commit that writes one outlasts `seconds`."""
        with self._ended:
            footprint.altered.update(tables)
            return self._ended.wait_for(
                lambda: not any(each.is_committing and each.writes_any(tables) for each in self._open), seconds
            )

    def has_other_writer(self, table: Name, own: Footprint) -> bool:
        with self._ended:
            return any(each is not own and table in each.tables for each in self._open)

    def altered_since(self, tables: Iterable[Name], tick: int) -> bool:
        """Return whether a change to one of these tables' catalog entries has committed since `tick`."""
        return self._last_alteration > tick and any(self._altered.of(table) > tick for table in tables)

    def named_since(self, names: Collection[str], tick: int) -> bool:
        """Return whether one of these unqualified names has been written or redefined since `tick`, or is being so."""
        with self._ended:
            if self.last_write > tick and names:
                last = max(*map(self._named.of, names), *map(self._redefined.of, (ANY_NAME, *names)))
                if last > tick:
                    return True
            return any(each.is_committing and each.writes_named(names) for each in self._open)

    def changes_since(self, table: Name, tick: int, modes: Iterable[Mode] = CHANGING) -> list[Rows | None]:
        """Return the table's rows that have been updated or deleted since `tick`, or else used in other `modes`.

        Only the answer for rows that the caller has locked is sure to be complete, since others may be committing.
        """
        with self._ended:
            return [rows for mode in modes for rows in self._rows.since((table, mode), tick)]

    def inserted_since(self, table: Name, tick: int) -> bool:
        """Return whether a client's insert into the table has committed since `tick`, or is committing."""
        with self._ended:
            is_committing = any(each.is_committing and table in each.inserted for each in self._open)
            return is_committing or self._rows.inserted.of(table) > tick

    def written_since(self, table: Name, tick: int) -> bool:
        """Return whether a write to the table has committed since `tick`, or is committing and may be visible."""
        with self._ended:
            last = max(self._written.of(table), self._databases.of(table.key[0]))
            return last > tick or any(each.is_committing and each.includes(table) for each in self._open)

    def change_schema(self, footprint: Footprint) -> None:
        """Note that this transaction changes the schema."""
        if not footprint.changes_schema:
            with self._ended:
                self.open(footprint)
                footprint.changes_schema = True
                self._changing_schema |= {footprint}

    def schema_changed_at(self, names: Collection[str] | None = None) -> int | None:
        """Return when DDL last touched one of these folded names, or by default anything.

        Return None while such DDL is committing, because some transactions may see it already.
        """
        if names is None:
            # Every statement asks this, so it takes no lock. `close` records a commit before it shrinks the set.
            is_unsettled = self._changing_schema and any(each.is_committing for each in self._changing_schema)
            return None if is_unsettled else self.last_schema_change
        with self._ended:
            if any(each.is_committing and each.redefines(names) for each in self._changing_schema):
                return None
            return max(map(self._redefined.of, (ANY_NAME, *names)))

    def has_ddl_since(self, tick: int) -> bool:
        """Return whether any DDL has committed since `tick`, or is still open."""
        with self._ended:
            return self.last_redefinition > tick or any(each.redefined for each in self._open)

    def settled_before(self) -> int:
        """Return a tick such that every write before it has been committed or rolled back."""
        with self._ended:
            return min((each.first_write for each in self._open), default=self.tick())
