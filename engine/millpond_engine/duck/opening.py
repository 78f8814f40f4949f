"""Opens DuckDB with the configured settings, restricts its access to files, and locks its configuration."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.duck.configuration import SESSION_SETTINGS
from millpond_engine.duck.errors import translate
from millpond_engine.duck.paths import allowed_folders
from millpond_engine.duck.recovery import recover
from millpond_engine.duck.storage.extra import require_library
from millpond_engine.duck.storage.s3 import S3Clients, serves_s3
from millpond_engine.duck.storage.uploads import Uploads
from millpond_engine.model.secrets import S3_PREFIX, plain_fields, s3_secrets
from millpond_engine.model.settings import Attachment, EngineSettings

IN_MEMORY = ":memory:"
DEFAULT_SCHEMA = "public"

# Otherwise a statement that follows a large write can stall for tens of milliseconds, giving that write's memory back.
_DEFAULTS = {"allocator_background_threads": True}
_REQUIRED: dict[str, str | bool] = {
    "errors_as_json": True,
    "arrow_lossless_conversion": True,
    "python_enable_replacements": False,
    # The server's own look-ups must not abort a client's transaction.
    "default_transaction_invalidation_policy": "SYNTACTIC_ERRORS_DO_NOT_INVALIDATE",
    "enable_progress_bar_print": False,
}
_SERVER_SETTINGS = ("enable_progress_bar", "enable_progress_bar_print", "progress_bar_time")
_THRESHOLD_NAMES = ("checkpoint_threshold", "wal_autocheckpoint")


def open_database(settings: EngineSettings, uploads: Uploads) -> duckdb.DuckDBPyConnection:
    is_new = _is_new(settings.database)
    settings.data_folder.mkdir(parents=True, exist_ok=True)
    # A new file's block size is fixed as it is created, which is before any SET can run.
    early = {name: value for name, value in settings.duckdb.items() if fold(name) == "default_block_size"}
    connection = connect(settings.database, early)
    try:
        _configure(connection, settings)
        _add_secrets(connection, settings, uploads)
        if is_new:
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {DEFAULT_SCHEMA}")
        for name, attachment in settings.attach.items():
            _attach(connection, name, attachment)
        _lock(connection, settings)
    except duckdb.Error as error:
        connection.close()
        raise translate(error) from error
    return connection


def connect(path: str, config: dict[str, Any] | None = None) -> duckdb.DuckDBPyConnection:
    _try_to_recover(path)
    try:
        return duckdb.connect(path, config=config or {})
    except duckdb.Error as error:
        raise _cannot_open(path, error) from error


def set_automatic_checkpoints(connection: duckdb.DuckDBPyConnection, settings: EngineSettings, *, on: bool) -> None:
    """Turn DuckDB's automatic checkpoints off, or back on at the configured threshold."""
    configured = [value for name, value in settings.duckdb.items() if fold(name) in _THRESHOLD_NAMES]
    if on and not configured:
        connection.execute("RESET GLOBAL checkpoint_threshold")
    else:
        connection.execute(f"SET GLOBAL checkpoint_threshold = {_literal(configured[-1] if on else '-1')}")


def _try_to_recover(path: str) -> None:
    with suppress(duckdb.Error):  # Opening the file then reports what is wrong, if anything still is.
        recover(path)


def _is_new(path: str) -> bool:
    return path.startswith(IN_MEMORY) or not (":" in path or Path(path).exists())


def _cannot_open(path: str, error: duckdb.Error) -> SqlError:
    cause = translate(error)
    if "lock" in cause.message:
        return SqlError(
            State.OBJECT_IN_USE, f"Database file '{path}' is locked by another program", detail=cause.message
        )
    return SqlError(cause.state, f"Cannot open database file '{path}': {cause.message}")


def _literal(value: str | float | bool) -> str:
    return quote_text(value) if isinstance(value, str) else str(value)


def _configure(connection: duckdb.DuckDBPyConnection, settings: EngineSettings) -> None:
    for extension in settings.extensions:
        connection.install_extension(extension)
        connection.load_extension(extension)
    for name, value in {**_DEFAULTS, **settings.duckdb, **_REQUIRED}.items():
        if name not in _SERVER_SETTINGS:
            connection.execute(f"SET GLOBAL {quote_name(name)} = {_literal(value)}")


def _add_secrets(connection: duckdb.DuckDBPyConnection, settings: EngineSettings, uploads: Uploads) -> None:
    ours = _serve_s3(connection, settings, uploads)
    for name, fields in settings.secrets.items():
        if name not in ours:
            _create_secret(connection, name, plain_fields(fields))


def _serve_s3(connection: duckdb.DuckDBPyConnection, settings: EngineSettings, uploads: Uploads) -> Collection[str]:
    """Have s3:// URLs go through s3fs, unless DuckDB's own extension is to serve them. Return the secrets used."""
    if not serves_s3(settings):
        return ()
    secrets = s3_secrets(settings.secrets)
    if any(path.startswith(S3_PREFIX) for path in settings.readable_paths):
        from millpond_engine.duck.storage.filesystem import ObjectFileSystem

        connection.register_filesystem(ObjectFileSystem(S3Clients(secrets), uploads))
    return secrets


def _create_secret(connection: duckdb.DuckDBPyConnection, name: str, fields: dict[str, str | bool | float]) -> None:
    options = ", ".join(f"{quote_name(key)} {_literal(value)}" for key, value in fields.items())
    try:
        connection.execute(f"CREATE TEMPORARY SECRET {quote_name(name)} ({options})")
    except duckdb.Error as error:
        if fields.get("type") == "s3":
            require_library("s3fs", f"[secrets.{name}]")
        # DuckDB's message may quote the statement, and the credentials with it.
        raise SqlError(State.CONFIG_FILE_ERROR, f"DuckDB refused [secrets.{name}]: {type(error).__name__}") from None


def _attach(connection: duckdb.DuckDBPyConnection, name: str, attachment: Attachment) -> None:
    is_new = _is_new(attachment.path) and not attachment.options
    options = {"READ_ONLY": attachment.read_only, **attachment.options}
    listed = ", ".join(f"{quote_name(key)} {_literal(value)}" for key, value in options.items())
    if not (attachment.read_only or attachment.options):
        _try_to_recover(attachment.path)
    try:
        connection.execute(f"ATTACH {quote_text(attachment.path)} AS {quote_name(name)} ({listed})")
    except duckdb.IOException as error:
        raise _cannot_open(attachment.path, error) from error
    if is_new:
        connection.execute(f"CREATE SCHEMA {quote_name(name, DEFAULT_SCHEMA)}")


def _lock(connection: duckdb.DuckDBPyConnection, settings: EngineSettings) -> None:
    connection.execute("SET GLOBAL allowed_directories = $1", [allowed_folders(settings)])
    connection.execute(
        "SET GLOBAL allowed_configs = $1",
        [_known(connection, {*SESSION_SETTINGS, *_SERVER_SETTINGS, *_THRESHOLD_NAMES})],
    )
    # DuckDB would try to download an extension for a name such as `inet`, although it could not load it.
    connection.execute("SET GLOBAL autoinstall_known_extensions = false")
    connection.execute("SET GLOBAL enable_external_access = false")
    connection.execute("SET GLOBAL lock_configuration = true")


def _known(connection: duckdb.DuckDBPyConnection, names: set[str]) -> list[str]:
    """Return the names of these settings in DuckDB's own letter case."""
    spelled = {name.lower(): name for (name,) in connection.execute("SELECT name FROM duckdb_settings()").fetchall()}
    return sorted(spelled.get(name, name) for name in names)
