"""Reads the snapshots of an Iceberg table, through pyiceberg."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter
from pyiceberg import manifest, types
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Operation, ancestors_of
from pyiceberg.table.update import AssertRefSnapshotId, TableUpdate
from pyiceberg.transforms import IdentityTransform

from millpond_engine.model.lakes import LakeName
from millpond_engine.remote.lakes import iceberg_schema
from millpond_engine.remote.lakes.commits import OWN_COMMENT, lost_race
from millpond_engine.remote.lakes.fields import STRUCT, Field, Unreadable
from millpond_engine.remote.lakes.iceberg_catalog import StorageIO
from millpond_engine.remote.lakes.iceberg_commits import IcebergCommit, creating, redefining
from millpond_engine.remote.lakes.snapshot import NO_POSITIONS, DataFile, Positions, Snapshot
from millpond_engine.remote.lakes.storage import Storage, plain_path
from millpond_engine.remote.lakes.table import LakeTable

NO_SNAPSHOT = -1


class IcebergTable(LakeTable):
    """A table of a catalog, which `catalog` opens when it is first called. Dots divide a nested namespace."""

    scalar_types = frozenset(iceberg_schema.TYPES.values()) - {"TIMESTAMP_NS"}

    def __init__(
        self, name: LakeName, storage: Storage, catalog: Callable[[], Catalog], credentials: Collection[str]
    ) -> None:
        super().__init__(name, storage, credentials)
        self.catalog, self.identifier = catalog, (*name.parts[1].split("."), name.parts[2])
        self._last: tuple[Snapshot, Table] | None = None
        # Manifests and delete files never change, so those of the latest snapshot are kept.
        self._manifests: dict[str, list[manifest.ManifestEntry]] = {}
        self._deletes: dict[str, dict[str, Positions]] = {}

    def open(self) -> Table:
        table = self.catalog().load_table(self.identifier)
        table.io = StorageIO(self.catalog().properties)  # The table's own properties may name another.
        return table

    def begin(self, base: Snapshot | None, fields: tuple[Field, ...] | None) -> IcebergCommit:
        if base is None:
            return IcebergCommit(self.name, self.storage, creating(self.catalog(), self.identifier, fields or ()), {})
        table = self.open()
        if _number(table) != base.number:
            raise lost_race(self.name)
        files = (entry.data_file for each in self._entries(table, base.number).values() for entry in each)
        transaction = table.transaction() if fields is None else redefining(table, base.fields, fields)
        return IcebergCommit(self.name, self.storage, transaction, {plain_path(each.file_path): each for each in files})

    def restore(self, old: int, new: int) -> None:
        table = self.open()
        snapshot = table.snapshot_by_id(old)
        changes: list[dict[str, object]] = [{"action": "remove-snapshot-ref", "ref-name": MAIN_BRANCH}]
        if snapshot:
            changes = [{"action": "set-snapshot-ref", "ref-name": MAIN_BRANCH, "type": "branch", "snapshot-id": old}]
            if snapshot.schema_id is not None:
                changes.append({"action": "set-current-schema", "schema-id": snapshot.schema_id})
        is_at_new = AssertRefSnapshotId.model_validate({"ref": MAIN_BRANCH, "snapshot-id": new})
        table.catalog.commit_table(table, (is_at_new,), TypeAdapter(tuple[TableUpdate, ...]).validate_python(changes))

    def compactions(self, old: int, new: int) -> list[tuple[int, int]]:
        table, found = self._opened(), list[tuple[int, int]]()
        for each in ancestors_of(table.snapshot_by_id(new), table.metadata):
            if each.summary and each.summary.operation is Operation.REPLACE and each.parent_snapshot_id:
                found.insert(0, (each.parent_snapshot_id, each.snapshot_id))
            if each.parent_snapshot_id == old:
                return found
        return []

    def _entries(self, table: Table, number: int) -> dict[str, list[manifest.ManifestEntry]]:
        """Return the live entries of each manifest of a snapshot."""
        snapshot, known = table.snapshot_by_id(number), self._manifests
        return {
            each.manifest_path: known.get(each.manifest_path) or each.fetch_manifest_entry(table.io)
            for each in (snapshot.manifests(table.io) if snapshot else ())
        }

    def _opened(self) -> Table:
        last = self._last
        return last[1] if last else self.open()

    def _load_latest(self) -> Snapshot | None:
        try:
            table = self.open()
        except (NoSuchTableError, NoSuchNamespaceError):
            self._last = None
            return None
        if not (self._last and self._last[1].metadata_location == table.metadata_location):
            number = _number(table)
            self._manifests = self._entries(table, number)
            self._last = self._snapshot(table, number, self._manifests), table
        return self._last[0]

    def _load(self, number: int) -> Snapshot | None:
        table = self._opened()
        is_kept = number == NO_SNAPSHOT or table.snapshot_by_id(number) is not None
        return self._snapshot(table, number, self._entries(table, number)) if is_kept else None

    def _snapshot(self, table: Table, number: int, manifests: dict[str, list[manifest.ManifestEntry]]) -> Snapshot:
        schema, mapping, root = table.schema(), table.name_mapping(), self.storage.checked(table.location())
        fields = iceberg_schema.fields_of(schema.fields, mapping.root if mapping else ())
        data, deletes = self._sorted([entry for each in manifests.values() for entry in each])
        located = [
            (self.storage.checked(each.data_file.file_path, root), each.data_file.file_size_in_bytes) for each in data
        ]
        # DuckDB matches only whole columns by id, and a file that was added from elsewhere may have no ids.
        needs_footers = mapping or any(part.kind == STRUCT for each in fields for part in each.walk())
        footers = [footer for _, footer in self.storage.footers(located)] if needs_footers else [None] * len(data)
        partitions = {spec_id: _identity_fields(schema, spec.fields) for spec_id, spec in table.specs().items()}
        positions = {each.file_path: self._positions(each.file_path) for each in deletes.referenced_delete_files()}
        self._deletes, files = positions, []
        for entry, (path, size), footer in zip(data, located, footers, strict=True):
            file = entry.data_file
            constants: dict[int | str, str | None] = {
                source.field_id: iceberg_schema.text_of(file.partition[at], source.field_type)
                for at, source in partitions[file.spec_id].items()
            }
            applying = deletes.for_data_file(entry.sequence_number or 0, file, file.partition)
            parts = [positions[each.file_path].get(path, NO_POSITIONS) for each in applying]
            deleted = np.unique(np.concatenate(parts)) if parts else NO_POSITIONS
            partition = file.spec_id, repr(file.partition)
            files.append(DataFile(path, size, file.record_count, partition, constants, footer, deleted))
        is_own = table.properties.get("comment") == OWN_COMMENT
        return Snapshot(str(table.metadata.table_uuid), number, fields, tuple(files), by_id=True, is_own=is_own)

    def _sorted(self, entries: list[manifest.ManifestEntry]) -> tuple[list[manifest.ManifestEntry], DeleteFileIndex]:
        """Divide entries into data files and position delete files, and refuse any others."""
        data, deletes = [], DeleteFileIndex()
        for entry in entries:
            file = entry.data_file
            if file.content == manifest.DataFileContent.EQUALITY_DELETES:
                raise Unreadable("equality delete files")
            if file.file_format != manifest.FileFormat.PARQUET:
                raise Unreadable(f"files in the format {file.file_format.name}")
            if file.key_metadata:
                raise Unreadable("encrypted files")
            if file.content == manifest.DataFileContent.DATA:
                data.append(entry)
            else:
                deletes.add_delete_file(entry, file.partition)
        return data, deletes

    def _positions(self, location: str) -> dict[str, Positions]:
        """Return the positions that a delete file lists, by the path of their data file."""
        if known := self._deletes.get(location):
            return known
        rows = pq.ParquetFile(pa.BufferReader(self.storage.read(location))).read(["file_path", "pos"])
        grouped = rows.group_by("file_path").aggregate([("pos", "list")])
        pairs = zip(grouped["file_path"].to_pylist(), grouped["pos_list"], strict=True)
        return {plain_path(path): listed.values.to_numpy() for path, listed in pairs}


def _number(table: Table) -> int:
    current = table.current_snapshot()
    return current.snapshot_id if current else NO_SNAPSHOT


def _identity_fields(schema: Schema, partition_fields: Iterable[Any]) -> dict[int, types.NestedField]:
    """Return the columns whose values a partition holds unchanged, by their position in it."""
    columns = {each.field_id: each for each in schema.fields}
    return {
        at: columns[each.source_id]
        for at, each in enumerate(partition_fields)
        if isinstance(each.transform, IdentityTransform) and each.source_id in columns
    }
