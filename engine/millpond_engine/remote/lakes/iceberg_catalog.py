"""Opens an Iceberg catalog whose metadata files go through `Storage`, and so obey `allow_paths` and `[secrets]`."""

import io
import logging
from functools import partial
from typing import Any

from pyiceberg.catalog import AVAILABLE_CATALOGS, Catalog, CatalogType, infer_catalog_type
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.io import PY_IO_IMPL, FileIO, InputFile, OutputFile

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.settings import IcebergSettings
from millpond_engine.remote.lakes.storage import Storage

_STORAGE = "millpond.storage"
_TIMEOUT_SECONDS = 30

# It would log a line each time that a table is looked at.
logging.getLogger("pyiceberg.io").setLevel(logging.WARNING)


def open_catalog(name: str, settings: IcebergSettings, storage: Storage) -> Catalog:
    """Open the catalog from its settings alone, where pyiceberg's `load_catalog` would also read the environment."""
    properties: dict[str, Any] = {key: value.get_secret_value() for key, value in settings.properties.items()}
    kind = CatalogType(settings.catalog_type) if settings.catalog_type else infer_catalog_type(name, properties)
    assert kind is not None
    if kind in (CatalogType.GLUE, CatalogType.DYNAMODB) or properties.get("rest.sigv4-enabled") == "true":
        properties = _aws_credentials(name, properties, storage) | properties
    properties |= {PY_IO_IMPL: f"{__name__}.{StorageIO.__name__}", _STORAGE: storage}
    name = settings.catalog_name or name
    return _RestCatalog(name, **properties) if kind is CatalogType.REST else AVAILABLE_CATALOGS[kind](name, properties)


def _aws_credentials(name: str, properties: dict[str, Any], storage: Storage) -> dict[str, str]:
    """Return the warehouse's secret as properties. Given no key, a catalog on AWS would look for one by itself."""
    secret = storage.secret(properties.get("warehouse", "s3://"))
    if secret.is_anonymous and not any(key.endswith(".access-key-id") for key in properties):
        hint = 'Add a [secrets] section for its warehouse, with a key or with provider = "credential_chain".'
        raise SqlError(State.CONFIG_FILE_ERROR, f"[lakes.{name}] has no credentials for AWS", hint=hint)
    keys = {"access-key-id": secret.key_id, "secret-access-key": secret.secret, "session-token": secret.session_token}
    given = {f"client.{key}": value.get_secret_value() for key, value in keys.items() if value}
    return given | {"client.region": secret.region}


class _RestCatalog(RestCatalog):
    """pyiceberg's own would wait for ever on a silent server, and reach files in the way that the server names."""

    def _config_headers(self, session: Any) -> None:
        """Give a new session its time limit here, before it is first used to fetch a token."""
        super()._config_headers(session)
        session.request = partial(
            session.request, timeout=float(self.properties.get("timeout_seconds", _TIMEOUT_SECONDS))
        )

    def _load_file_io(self, properties: Any = None, location: str | None = None) -> FileIO:
        return StorageIO(self.properties)


class StorageIO(FileIO):
    """pyiceberg's access to files. It builds this from a catalog's properties, so they carry the storage."""

    def __init__(self, properties: dict[str, Any]) -> None:
        super().__init__(properties)
        self._storage: Storage = properties[_STORAGE]

    def new_input(self, location: str) -> "_File":
        return _File(location, self._storage)

    def new_output(self, location: str) -> "_File":
        return _File(location, self._storage)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        self._storage.remove(location if isinstance(location, str) else location.location)


class _File(InputFile, OutputFile):
    """A metadata file, which is read or written whole."""

    def __init__(self, location: str, storage: Storage) -> None:
        super().__init__(location)
        self._storage = storage

    def __len__(self) -> int:
        with self._storage.reaching(self.location) as (files, path):
            return int(files.size(path))

    def exists(self) -> bool:
        return self._storage.stamp(self.location) is not None

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(self._storage.read(self.location))

    def create(self, overwrite: bool = False) -> io.BytesIO:
        return _Output(self.location, self._storage)

    def to_input_file(self) -> InputFile:
        return self


class _Output(io.BytesIO):
    """The contents of a file, which is written when they are closed."""

    def __init__(self, location: str, storage: Storage) -> None:
        super().__init__()
        self._location, self._storage = location, storage

    def close(self) -> None:
        if not self.closed:
            data = self.getvalue()
            super().close()
            self._storage.write(self._location, data)
