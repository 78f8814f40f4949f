"""Reads the snapshots of a Delta table, through deltalake."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

import deltalake
import numpy as np
import pyarrow as pa
from deltalake.exceptions import DeltaError, DeltaProtocolError, TableNotFoundError

from millpond_dialect.errors import SqlError, State
from millpond_engine.duck.paths import canonical
from millpond_engine.model.lakes import LakeName
from millpond_engine.model.secrets import S3_PREFIX, S3Secret
from millpond_engine.remote.lakes import delta_schema
from millpond_engine.remote.lakes.commits import OWN_COMMENT, lost_race
from millpond_engine.remote.lakes.delta_commits import NO_RETRY, DeltaCommit
from millpond_engine.remote.lakes.delta_sidecars import require_own_sidecars
from millpond_engine.remote.lakes.fields import INSTANT, STRUCT, Field, Unreadable, as_text
from millpond_engine.remote.lakes.snapshot import NO_POSITIONS, DataFile, Positions, Snapshot
from millpond_engine.remote.lakes.storage import Storage
from millpond_engine.remote.lakes.table import LakeTable

# A table may allow variants without having any. A column of that type is refused like any unknown type.
_READER_FEATURES = frozenset(
    {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
    | {"typeWidening", "typeWidening-preview", "variantType", "variantType-preview"}
)
_MOST_COMMITS_READ, _MOST_APPENDS_READ = 1000, 10
_APPENDING = frozenset({"add", "commitInfo", "txn"})
# The log spells the partition values of these types as `as_text` does.
_PLAIN_KEYS = frozenset({"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "VARCHAR", "DATE"})


class _Known(NamedTuple):
    """The stamp of a commit's file in the log, the snapshot that it left, and the columns that partition that."""

    stamp: object
    snapshot: Snapshot
    keys: list[Field]


class _Listed(NamedTuple):
    """A data file as the log lists it, which may be without its number of rows."""

    path: str
    size: int
    length: int | None
    partition: tuple[str | None, ...]


class DeltaTable(LakeTable):
    """The Delta table in the folder `root`."""

    scalar_types = frozenset(delta_schema.TYPES.values())

    def __init__(self, name: LakeName, storage: Storage, path: str) -> None:
        self.root = storage.checked(canonical(storage.checked(path))).rstrip("/")
        secret = storage.secret(self.root)
        keys = [each.get_secret_value() for each in (secret.key_id, secret.secret, secret.session_token) if each]
        super().__init__(name, storage, keys)
        self.options = _storage_options(secret) if self.root.startswith(S3_PREFIX) else None
        self._last: _Known | None = None
        self._vectors: dict[tuple[str, str], Positions] = {}

    def open(self, number: int | None = None) -> deltalake.DeltaTable:
        require_own_sidecars(self.storage, f"{self.root}/_delta_log", number)
        return deltalake.DeltaTable(self.root, version=number, storage_options=self.options)

    def begin(self, base: Snapshot | None, fields: tuple[Field, ...] | None) -> DeltaCommit:
        table = self.open(base.number) if base else None
        fields, is_redefined = (fields, True) if fields else (base.fields if base else (), False)
        return DeltaCommit(self.name, self.storage, self.root, self.options, table, fields, is_redefined=is_redefined)

    def restore(self, old: int, new: int) -> None:
        if (table := self.open()).version() != new:
            raise lost_race(self.name)
        table.restore(old, commit_properties=NO_RETRY)

    def compactions(self, old: int, new: int) -> list[tuple[int, int]]:
        if new - old > _MOST_COMMITS_READ or self.storage.stamp(self._commit(old + 1)) is None:
            return []
        return [(number - 1, number) for number in range(old + 1, new + 1) if self._only_rearranges(number)]

    def _only_rearranges(self, number: int) -> bool:
        files = [file for action in self._actions(number) if (file := action.get("add") or action.get("remove"))]
        return bool(files) and not any(file.get("dataChange", True) for file in files)

    def _commit(self, number: int) -> str:
        return f"{self.root}/_delta_log/{number:020}.json"

    def _actions(self, number: int) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.storage.read(self._commit(number)).splitlines() if line.strip()]

    def _load_latest(self) -> Snapshot | None:
        self._last = (self._last and self._after_appends(self._last)) or self._opened()
        return self._last.snapshot if self._last else None

    def _opened(self) -> _Known | None:
        if self.storage.stamp(f"{self.root}/_delta_log") is None:
            return None
        try:
            table = self.open()
            return _Known(self.storage.stamp(self._commit(table.version())), *self._snapshot(table))
        except TableNotFoundError:
            return None
        except DeltaError as error:
            if isinstance(error, DeltaProtocolError) or "Unsupported" in str(error):
                raise Unreadable(f"a feature that deltalake lacks ({error})") from None
            raise

    def _after_appends(self, known: _Known) -> _Known | None:
        """Return the latest snapshot if at most a few appends lead to it, since deltalake would read the whole log."""
        snapshot, keys, stamps = known.snapshot, known.keys, list[object]()
        while stamp := self.storage.stamp(self._commit(snapshot.number + len(stamps) + 1)):
            stamps.append(stamp)
            if len(stamps) > _MOST_APPENDS_READ or any(key.kind not in _PLAIN_KEYS for key in keys):
                return None
        # This comes second, since a clean-up of the log removes the older commits first.
        if known.stamp is None or known.stamp != self.storage.stamp(self._commit(snapshot.number)):
            return None
        if not stamps:
            return known
        last = snapshot.number + len(stamps)
        actions = [action for number in range(snapshot.number + 1, last + 1) for action in self._actions(number)]
        adds = [action["add"] for action in actions if "add" in action]
        if any(action.keys() - _APPENDING for action in actions) or any(add.get("deletionVector") for add in adds):
            return None
        listed = [
            _Listed(
                self._located(add["path"]),
                add["size"],
                json.loads(add.get("stats") or "{}").get("numRecords"),
                tuple(add["partitionValues"].get(key.stored_name) or None for key in keys),
            )
            for add in adds
        ]
        files = (*snapshot.files, *self._files(snapshot, keys, listed, {}))
        is_distinct = len({file.path for file in files}) == len(files)
        return _Known(stamps[-1], replace(snapshot, number=last, files=files), keys) if is_distinct else None

    def _load(self, number: int) -> Snapshot:
        return self._snapshot(self.open(number))[0]

    def _snapshot(self, table: deltalake.DeltaTable) -> tuple[Snapshot, list[Field]]:
        """Return the snapshot at which the table is open, and the columns that partition it."""
        metadata = table.metadata()
        if unknown := set(table.protocol().reader_features or ()) - _READER_FEATURES:
            raise Unreadable(f"the feature {min(unknown)}")
        mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
        fields = delta_schema.fields_of(json.loads(table.schema().to_json()), is_mapped=mapping != "none")
        is_own = metadata.description == OWN_COMMENT
        empty = Snapshot(str(metadata.id), table.version(), fields, (), by_id=mapping == "id", is_own=is_own)
        keys = [each for each in fields if each.name in metadata.partition_columns]
        actions = pa.table(table.get_add_actions())
        wanted = {"path", "size_bytes", "num_records", "partition", "deletion_vector"}
        listed, vectors = [], {}
        for add in actions.select([name for name in actions.column_names if name in wanted]).to_pylist():
            partition = tuple(as_text(add["partition"][key.name]) for key in keys)
            listed.append(_Listed(self._located(add["path"]), add["size_bytes"], add["num_records"], partition))
            if add.get("deletion_vector"):
                vectors[listed[-1].path] = add["deletion_vector"]
        return replace(empty, files=tuple(self._files(empty, keys, listed, self._deleted(table, vectors)))), keys

    def _files(
        self, snapshot: Snapshot, keys: list[Field], listed: list[_Listed], deleted: dict[str, Positions]
    ) -> Iterator[DataFile]:
        # Spark stores an instant as a timestamp with no zone, and only the file says which kind it has.
        kinds = {part.kind for each in snapshot.fields if each not in keys for part in each.walk()}
        needs_footers = INSTANT in kinds or (snapshot.by_id and STRUCT in kinds)
        read = [(each.path, each.size) for each in listed if needs_footers or each.length is None]
        footers = dict(zip((path for path, _ in read), self.storage.footers(read), strict=True))
        for path, size, length, partition in listed:
            length, footer = footers.get(path) or (length or 0, None)
            constants = dict(zip(map(snapshot.key, keys), partition, strict=True))
            yield DataFile(path, size, length, partition, constants, footer, deleted.get(path, NO_POSITIONS))

    def _located(self, uri: str) -> str:
        """Return the path of a file that the log names by a URI, which is usually relative to the table."""
        path = unquote(uri)
        is_absolute = path.startswith(("/", "file:")) or "://" in uri
        return self.storage.checked(path if is_absolute else f"{self.root}/{path}", self.root)

    def _deleted(self, table: deltalake.DeltaTable, vectors: dict[str, dict[str, Any]]) -> dict[str, Positions]:
        """Return the deleted positions of the files that have these deletion vectors."""
        keys, known = {path: (path, repr(vector)) for path, vector in vectors.items()}, self._vectors
        if not known.keys() >= set(keys.values()):
            for vector in vectors.values():
                if vector["storageType"] != "i":
                    # A relative one is a folder, and then twenty characters that encode the file's name.
                    self._located(vector["pathOrInlineDv"][: None if vector["storageType"] == "p" else -20])
            known = {}
            for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
                for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
                    known[keys[self._located(uri)]] = np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
            self._vectors = known
        return {path: known[key] for path, key in keys.items()}


def _storage_options(secret: S3Secret) -> dict[str, str]:
    """Return a secret as deltalake takes it. An anonymous one says so, or deltalake would look for credentials."""
    keys = {"aws_access_key_id": secret.key_id, "aws_secret_access_key": secret.secret}
    keys["aws_session_token"] = secret.session_token
    seconds = f"{round(secret.timeout_seconds * 1000)}ms"
    options = {name: value.get_secret_value() for name, value in keys.items() if value}
    options |= {"aws_region": secret.region, "connect_timeout": seconds, "read_timeout": seconds, "max_retries": "3"}
    if secret.key_id and os.environ.keys() & {"AWS_SESSION_TOKEN", "AWS_TOKEN"}:
        options.setdefault("aws_session_token", "")  # It takes each option that it is not given from the environment.
    if secret.is_anonymous:
        options["aws_skip_signature"] = "true"
    if url := secret.endpoint_url:
        options |= {"aws_endpoint_url": url, "aws_allow_http": str(url.startswith("http:")).lower()}
    elif variables := sorted(os.environ.keys() & {"AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}):
        message = f"{variables[0]} is set, and would send a Delta table's requests to another store than its files'"
        raise SqlError(State.CONFIG_FILE_ERROR, message, hint="Unset it, or give the secret an endpoint.")
    elif secret.url_style == "vhost":
        options["aws_virtual_hosted_style_request"] = "true"
    return options
