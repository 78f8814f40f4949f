"""A lake as a target. Each load is one commit, which the sink makes itself.

A receipt names the snapshot that its load left. Whatever has been committed since, by another writer or by a load whose
answer was lost, is subtracted from the next changes. So no change is applied twice, and none needs a transaction id.
"""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pydantic import TypeAdapter

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_name
from millpond_engine.model.names import WEIGHT, Column, scratch_table
from millpond_engine.model.publish_options import RemoteName
from millpond_engine.model.records import LakeOffset
from millpond_engine.planning.incremental.exact import netted, quoted
from millpond_engine.remote.lakes.commits import Commit, NewFile, lost_race
from millpond_engine.remote.lakes.differences import Difference, difference_since
from millpond_engine.remote.lakes.fitting import fitted, new_fields
from millpond_engine.remote.lakes.lakes import Lakes
from millpond_engine.remote.lakes.references import lake_name
from millpond_engine.remote.lakes.rewriting import files_to_merge, without_removed
from millpond_engine.remote.lakes.snapshot import DataFile, Snapshot, digest_of
from millpond_engine.remote.lakes.table import LakeTable
from millpond_engine.remote.lakes.writing import write_files
from millpond_engine.remote.protocols import Changes, Receipt, Rows, Target
from millpond_engine.store.transactions.block import Isolation
from millpond_engine.store.transactor import Transactor

logger = logging.getLogger("millpond")

_OFFSET = TypeAdapter(LakeOffset)
_CHANGES = scratch_table("lake_changes").sql
_FEW_ROWS = 1_000_000


class LakeTarget(Target):
    repairs_tables = True

    def __init__(self, lakes: Lakes) -> None:
        self._lakes = lakes

    def link(self, transactor: Transactor, isolation: Isolation, *, is_loading: bool) -> "LakeLink":
        return LakeLink(self._lakes, transactor)

    def require_fit(self, transactor: Transactor, name: RemoteName, columns: tuple[Column, ...]) -> None:
        try:
            sink = LakeSink(self._lakes, transactor, name)
            if base := sink.table.latest():
                sink.begin(base, columns)
        except SqlError as error:
            if error.state is not State.IO_ERROR:  # A lake that is down is checked when it is loaded.
                raise


class LakeLink:
    """A link that has nothing of its own to commit or release."""

    def __init__(self, lakes: Lakes, transactor: Transactor) -> None:
        self._lakes, self._transactor = lakes, transactor

    def sink(self, name: RemoteName) -> "LakeSink":
        return LakeSink(self._lakes, self._transactor, name)

    def commit(self) -> None:
        return

    def close(self) -> None:
        return


class LakeSink:
    """One lake table, as a `Sink`. Files that were written elsewhere go in by `begin_replacing` and `finish`."""

    def __init__(self, lakes: Lakes, transactor: Transactor, name: RemoteName) -> None:
        self.table, self._name, self._db = lakes.table(lake_name(name)), name, transactor.db
        self._verified: tuple[Snapshot, Difference] | None = None
        self._before: Snapshot | None = None
        self._after: Snapshot | None = None

    def replace(self, rows: Rows) -> Receipt:
        commit, values = self.begin_replacing(rows.columns)
        return self.finish(commit, self._write(commit, f"SELECT {values} FROM {rows.table}"))

    def begin_replacing(self, columns: tuple[Column, ...]) -> tuple[Commit, str]:
        """Do as `begin` does, for a commit that replaces all of the table's rows."""
        base = self.table.latest()
        commit, values = self.begin(base, columns)
        self._require_removable(commit, base.files if base else ())
        return commit, values

    def verify(self, receipt: Receipt, *, thoroughly: bool) -> bool:
        """Return whether it is known how the table differs from what the load with this receipt left."""
        base = self.table.latest()
        found = base and difference_since(self.table, _OFFSET.validate_json(receipt.version), base)
        self._verified = (base, found) if base and isinstance(found, Difference) else None
        return self._verified is not None

    def apply(self, changes: Changes) -> Receipt | None:
        assert self._verified is not None
        base, drift = self._verified
        if not (drift or changes.added or changes.removed):
            return _receipt(base)
        if sum(drift.row_counts) > max(changes.total, _FEW_ROWS):
            return None
        commit, values = self.begin(base, changes.rows.columns)
        if tuple(each.column for each in commit.fields) != base.columns:
            return None
        names = ", ".join(quote_name(each.name) for each in base.fields)
        signed = f"SELECT {values}, {WEIGHT} FROM {changes.rows.table}"
        undone = f"SELECT {names}, -{WEIGHT} FROM ({drift.sql(base)})"
        remaining = netted(f"({signed} UNION ALL {undone})", quoted(base.columns)) if drift else f"({signed})"
        self._db.query(f"CREATE OR REPLACE TEMP TABLE {_CHANGES} AS FROM {remaining}")
        [(least,)] = self._db.query(f"SELECT min({WEIGHT}) FROM {_CHANGES}")
        if least is None:
            return _receipt(base)
        appended: tuple[list[DataFile], str] = [], f"SELECT {names} FROM {_CHANGES}"
        rewritten = without_removed(self._db.connection, base, _CHANGES) if least < 0 else appended
        if rewritten is None or any(len(file.deleted) for file in rewritten[0]):
            return None
        removed, rows = rewritten
        self._require_removable(commit, removed)
        merged = [] if commit.is_append_only else list(files_to_merge(set(base.files).difference(removed)))
        added = self._write(commit, f"{base.sql(merged)} UNION ALL {rows}")
        return self.finish(commit, added, base, [*removed, *merged])

    def begin(self, base: Snapshot | None, columns: tuple[Column, ...]) -> tuple[Commit, str]:
        """Prepare the commit after `base`, and return it with the select list that gives its fields from the columns.

        A table that is missing, or is Millpond's own, gets the columns. Any other must fit them.
        """
        connection, scalars, self._before = self._db.connection, self.table.scalar_types, base
        fields = new_fields(connection, columns, scalars)
        is_kept = base is not None and (not base.is_own or base.columns == tuple(each.column for each in fields))
        with self.table.explaining():
            commit = self.table.begin(base, None if is_kept else fields)
        return commit, ", ".join(fitted(connection, self._name, columns, commit.fields, scalars))

    def finish(
        self, commit: Commit, added: Sequence[NewFile], base: Snapshot | None = None, removed: Sequence[DataFile] = ()
    ) -> Receipt:
        """Commit the files in the place of the `removed` ones of `base`. With no `base`, they replace all others."""
        self._db.require_not_cancelled()
        try:
            with self.table.explaining():
                commit.change(added, removed) if base else commit.replace(added)
        except SqlError as error:
            # After any other error, the commit may yet arrive.
            if error.state is State.SERIALIZATION_FAILURE:
                live = {file.path for each in [self.table.latest()] if each for file in each.files}
                self._discard(added if live.isdisjoint(file.path for file in added) else ())
            raise
        kept = [(file.path, file.row_count) for file in set(base.files if base else ()).difference(removed)]
        after = self.table.current()
        # pyiceberg commits on top of another writer's commit, which the receipt must not pass off as ours.
        if after.version.files != digest_of([*kept, *((file.path, file.length) for file in added)]):
            raise lost_race(self.table.name)
        self._after = after
        return _receipt(after)

    def undo(self) -> None:
        """Take back the sink's commit, unless it made the table. If that fails, the next load finds the difference."""
        if self._before and self._after:
            try:
                with self.table.explaining():
                    self.table.restore(self._before.number, self._after.number)
            except SqlError as error:
                logger.warning("the commit of a failed run could not be taken back: %s", error.message)

    def _require_removable(self, commit: Commit, files: Sequence[DataFile]) -> None:
        if files and commit.is_append_only:
            raise SqlError(State.FEATURE_NOT_SUPPORTED, f"{self.table} is append-only, and this load removes rows")

    def _write(self, commit: Commit, query: str) -> list[NewFile]:
        written: list[NewFile] = []
        try:
            written.extend(write_files(self._db.connection, self.table, commit, query))
        except Exception:
            self._discard(written)
            raise
        return written

    def _discard(self, files: Iterable[NewFile]) -> None:
        with suppress(SqlError):
            for file in files:
                self.table.storage.remove(file.path)


def has_drifted(table: LakeTable, version: str) -> bool:
    """Return whether a table's rows may differ from those of the load whose receipt has this version."""
    latest = table.latest()
    return latest is None or bool(difference_since(table, _OFFSET.validate_json(version), latest))


def _receipt(snapshot: Snapshot) -> Receipt:
    return Receipt(snapshot.row_count, _OFFSET.dump_json(snapshot.offset()).decode())
