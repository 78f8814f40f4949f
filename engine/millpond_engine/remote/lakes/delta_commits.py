"""Commits files to a Delta table, through deltalake."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import deltalake
import pyarrow as pa
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, create_table_with_add_actions

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.lakes import LakeName
from millpond_engine.remote.lakes import delta_schema
from millpond_engine.remote.lakes.commits import OWN_COMMENT, Commit, NewFile, Partition, lost_race, statistics_of
from millpond_engine.remote.lakes.fields import INSTANT, LOCAL_TIME, Field, as_text
from millpond_engine.remote.lakes.snapshot import DataFile
from millpond_engine.remote.lakes.storage import Storage

# These are expressions in Spark's SQL, which a writer would have to evaluate for each row.
_RULES = {
    '"delta.constraints.': "a CHECK constraint",
    '"delta.invariants"': "an invariant",
    '"delta.generationExpression"': "a generated column",
    '"delta.identity.': "an identity column",
    '"__CHAR_VARCHAR_TYPE_STRING"': "a column of limited length",
}
# deltalake would otherwise commit on top of what another writer has done meanwhile.
NO_RETRY = CommitProperties(max_commit_retries=0)
_EPOCH = datetime(1970, 1, 1)


class DeltaCommit(Commit):
    """The commit after the version at which `table` was opened. If it `is_redefined`, the table is made anew."""

    def __init__(
        self,
        name: LakeName,
        storage: Storage,
        root: str,
        options: dict[str, str] | None,
        table: deltalake.DeltaTable | None,
        fields: tuple[Field, ...],
        *,
        is_redefined: bool,
    ) -> None:
        self._name, self._storage, self._root, self._options = name, storage, root, options
        self._exists = table is not None
        self._table = table = None if is_redefined else table
        self.fields, self.partition_columns = fields, tuple(table.metadata().partition_columns) if table else ()
        self._keys = [next(each for each in fields if each.name == column) for column in self.partition_columns]
        if table:
            configuration = table.metadata().configuration
            self.is_append_only = configuration.get("delta.appendOnly", "").lower() == "true"
            declared = json.dumps(configuration) + table.schema().to_json()
            if rule := next((rule for key, rule in _RULES.items() if key in declared), None):
                message = f"Lake table {name} has {rule}, so nothing can be published to it"
                raise SqlError(State.FEATURE_NOT_SUPPORTED, message)

    @property
    def stored_fields(self) -> tuple[Field, ...]:
        return tuple(each for each in self.fields if each not in self._keys)

    def partitions(self, keys: pa.Table) -> list[pa.Array]:
        return list(keys.columns)

    def folder(self, partition: Partition) -> str:
        values = self._partition_values(partition).items()
        names = (f"{quote(key, '')}={quote(value or '__HIVE_DEFAULT_PARTITION__', '')}" for key, value in values)
        return "/".join([self._root, *names])

    def change(self, added: Sequence[NewFile], removed: Sequence[DataFile]) -> None:
        now = round(time.time() * 1000)
        self._commit(added, [RemoveAction(self._relative(each.path), True, now) for each in removed], "append")

    def replace(self, added: Sequence[NewFile]) -> None:
        if self._table:
            return self._commit(added, [], "overwrite")
        try:
            return create_table_with_add_actions(
                self._root,
                deltalake.Schema.from_json(json.dumps(delta_schema.struct_of(self.fields))),
                [*map(self._add_action, added)],
                mode="overwrite" if self._exists else "error",
                description=OWN_COMMENT,
                storage_options=self._options,
                commit_properties=NO_RETRY,
            )
        except CommitFailedError:
            raise lost_race(self._name) from None

    def _commit(self, added: Sequence[NewFile], removals: list[RemoveAction], mode: str) -> None:
        table = self._table
        assert table is not None
        actions: list[AddAction | RemoveAction] = [*map(self._add_action, added), *removals]
        try:
            columns = list(self.partition_columns)
            table.create_write_transaction(actions, mode, table.schema(), columns, commit_properties=NO_RETRY)
        except CommitFailedError:
            # The same class is raised for a commit that the table's protocol forbids.
            if self._storage.stamp(f"{self._root}/_delta_log/{table.version() + 1:020}.json"):
                raise lost_race(self._name) from None
            raise

    def _add_action(self, file: NewFile) -> AddAction:
        size, metadata = self._storage.parquet_metadata(file.path)
        statistics: dict[str, Any] = {"numRecords": file.length, "minValues": {}, "maxValues": {}, "nullCount": {}}
        for field, nulls, bounds in statistics_of(metadata, self.stored_fields):
            statistics["nullCount"][field.stored_name] = nulls
            if bounds:
                with suppress(OverflowError):
                    low, high = _bound(field, bounds[0], 0), _bound(field, bounds[1], 999)
                    statistics["minValues"][field.stored_name], statistics["maxValues"][field.stored_name] = low, high
        values, now = self._partition_values(file.partition), round(time.time() * 1000)
        return AddAction(self._relative(file.path), size, values, now, True, json.dumps(statistics))

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self._root}/")

    def _partition_values(self, partition: Partition) -> dict[str, str | None]:
        return {key.stored_name: _partition_text(key, value) for key, value in zip(self._keys, partition, strict=True)}


def _partition_text(field: Field, value: object) -> str | None:
    if value == "" or isinstance(value, bytes):
        message = f'Column "{field.name}" partitions a Delta table, whose log cannot keep the value {value!r}'
        raise SqlError(State.DATA_EXCEPTION, message)
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"
    return str(value).lower() if isinstance(value, bool) else as_text(value)


def _bound(field: Field, value: Any, rounding: int) -> object:
    """Return a bound as the log's statistics have it. Times are cut to milliseconds, after adding `rounding`."""
    if field.kind == "DATE":
        return (_EPOCH + timedelta(value)).date().isoformat()
    if field.kind in (LOCAL_TIME, INSTANT):
        moment = _EPOCH + timedelta(microseconds=value + rounding)
        return moment.isoformat(timespec="milliseconds") + "Z" * (field.kind == INSTANT)
    return value
