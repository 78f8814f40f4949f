"""Finds the table that a name means, in the configured lakes or in an allowed folder."""

from collections.abc import Collection
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold
from millpond_engine.duck.paths import canonical
from millpond_engine.duck.storage.extra import require_library
from millpond_engine.model.lakes import LakeName
from millpond_engine.model.publish_options import RemoteName
from millpond_engine.model.settings import DeltaSettings, EngineSettings, IcebergSettings
from millpond_engine.remote.absences import Absences
from millpond_engine.remote.lakes.references import DELTA_SCAN, lake_name, over_views, refuse_writes
from millpond_engine.remote.lakes.storage import Storage
from millpond_engine.remote.lakes.table import LakeTable

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

_TABLES_KEPT = 1024
_SECRET_WORDS = ("secret", "password", "token", "credential", "key", "header")


class Lakes:
    """The lakes, whose `names` are folded. `table` gives the same object for a name, which remembers its snapshots.

    SQL that has none of the `words` names no lake table. DuckDB's own `delta_scan` is left to it if it is loaded.
    """

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self._configured = {fold(name): (name, each) for name, each in settings.lakes.items()}
        self.names = frozenset(self._configured)
        self.words = self.names if "delta" in settings.extensions else self.names | {DELTA_SCAN}
        self.absences = Absences()
        self.table = lru_cache(_TABLES_KEPT)(self._table)
        self._catalog = cache(self._open_catalog)

    def in_query(self, query: str) -> str:
        """Return a query with the views in the place of the lake tables that it names."""
        if self.words.isdisjoint(classify(f"({query})").words):
            return query
        return over_views(query, self.names, has_delta_scan=DELTA_SCAN in self.words)

    def in_statement(self, statement: Statement) -> Statement:
        """Return a statement with the views in the place of the lake tables that it reads. It may write none."""
        if self.words.isdisjoint(statement.words):
            return statement
        refuse_writes(statement, self.names)
        text = over_views(statement.text, self.names, has_delta_scan=DELTA_SCAN in self.words)
        return statement if text == statement.text else classify(text)

    def is_among(self, name: RemoteName, read: Collection[str]) -> bool:
        """Return whether a target's table is one of these lake tables, which are given by name or by path."""
        _, settings = self._configured.get(name.target, ("", None))
        folder = canonical(_folder(settings, lake_name(name))) if isinstance(settings, DeltaSettings) else None
        return str(name) in read or any(canonical(each).rstrip("/") == folder for each in read)

    @cached_property
    def _storage(self) -> Storage:
        return Storage(self._settings)

    def _table(self, name: LakeName) -> LakeTable:
        if len(name.parts) == 1:
            return self._delta(name, name.parts[0], DELTA_SCAN)
        if name.parts[0] not in self.names:
            raise SqlError(State.INVALID_CATALOG_NAME, f"There is no lake named '{name.parts[0]}'")
        # Both formats make folders of the names.
        if any(part in ("", ".", "..") or "/" in part for part in name.parts[1:]):
            raise SqlError(State.INVALID_PARAMETER_VALUE, f'"{name}" cannot be the name of a lake table')
        lake, settings = self._configured[name.parts[0]]
        if isinstance(settings, DeltaSettings):
            return self._delta(name, _folder(settings, name), f"[lakes.{lake}]")
        require_library("pyiceberg", f"[lakes.{lake}]")
        from millpond_engine.remote.lakes.iceberg import IcebergTable

        return IcebergTable(name, self._storage, lambda: self._catalog(name.parts[0]), _credentials(settings))

    def _delta(self, name: LakeName, path: str, feature: str) -> LakeTable:
        require_library("deltalake", feature)
        from millpond_engine.remote.lakes.delta import DeltaTable

        return DeltaTable(name, self._storage, path)

    def _open_catalog(self, lake: str) -> "Catalog":
        from millpond_engine.remote.lakes.iceberg_catalog import open_catalog

        name, settings = self._configured[lake]
        assert isinstance(settings, IcebergSettings)
        return open_catalog(name, settings, self._storage)


def _folder(settings: DeltaSettings, name: LakeName) -> str:
    return "/".join([settings.path.rstrip("/"), *name.parts[1:]])


def _credentials(settings: IcebergSettings) -> list[str]:
    """Return the values among a catalog's properties that no error may show."""
    values = {key: value.get_secret_value() for key, value in settings.properties.items()}
    password = urlsplit(values.get("uri", "")).password or ""
    named = (value for key, value in values.items() if any(word in key.lower() for word in _SECRET_WORDS))
    return [each for each in (*named, password, unquote(password)) if each]
