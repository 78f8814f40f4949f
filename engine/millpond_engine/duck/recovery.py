"""Replays a database's write-ahead log where DuckDB cannot do so as it opens or attaches the file.

DuckDB replays the log of its first database before it loads its built-in extensions. And for a logged ALTER TABLE or
COMMENT it binds the table's checks and generated columns again, but does not look for their macros and types in the
table's schema. It keeps only their text, so placeholders of the same names let the replay go on.
"""

import mmap
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import duckdb

from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.duck.errors import translate

T = TypeVar("T")

_MISSING = re.compile(r'(?P<kind>Type|Scalar Function) with name (?:"[^"]*\.)?(?P<name>.*?)"? does not exist')
_WORD = re.compile(r"\w[\w$ -]*")
_RECOVERED = "SELECT database_name FROM duckdb_databases() WHERE path NOTNULL"
_INDEXED = "SELECT DISTINCT schema_name, table_name FROM duckdb_indexes()"
_SCHEMAS = """
SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database() AND schema_name IN ('public', 'main')
"""
_NEARBY_BYTES = 80
_MOST_ARGUMENTS = 16


def recover(path: str) -> None:
    """Move what the file's log holds, if it has one, into the file."""
    files = [Path(path), Path(f"{path}.wal")]
    if not all(file.exists() for file in files):
        return
    alias = "AS recovered" if fold(files[0].name).startswith("memory") else ""
    made: set[tuple[str, ...]] = set()
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        while True:
            try:
                connection.execute(f"ATTACH {quote_text(path)} {alias}")
                break
            except duckdb.CatalogException as error:
                missing = _MISSING.search(translate(error).message)
                if missing is None or missing.groups() in made:
                    raise
            made.add(missing.groups())
            for schema in {"main"}.union(*(_possible_schemas(file, missing["name"]) for file in files)):
                connection.execute(_placeholder(missing["kind"], schema, missing["name"]))
        _checkpoint(connection)


def attach_recovering(connection: duckdb.DuckDBPyConnection, path: str, attach: Callable[[], T]) -> T:
    """Run an ATTACH that may write. If it misses a name, recover the file and try again."""
    try:
        return attach()
    except duckdb.CatalogException:
        # This fails for a file that the connection may not touch.
        if (path,) not in connection.execute("FROM system.main.glob($1)", [path]).fetchall():
            raise
    recover(path)
    return attach()


def _checkpoint(connection: duckdb.DuckDBPyConnection) -> None:
    """Drop the placeholders, bind each index with the real macros and types, and checkpoint, which needs that."""
    [(database,)] = connection.execute(_RECOVERED).fetchall()
    connection.execute(f"USE {quote_name(database)}.main; DETACH memory")
    schemas = [each for (each,) in connection.execute(_SCHEMAS).fetchall()]
    for schema, table in connection.execute(_INDEXED).fetchall():
        path = ",".join(map(quote_name, dict.fromkeys([schema, *schemas])))
        connection.execute(f"SET search_path = {quote_text(path)}; FROM {quote_name(table)} WHERE rowid < 1")
    connection.execute("CHECKPOINT")


def _possible_schemas(file: Path, name: str) -> set[str]:
    """Return the words that are stored just before a name. DuckDB's error leaves out a type's schema."""
    if not file.stat().st_size:
        return set()
    stored = re.escape(bytes([len(name.encode()) % 256]) + name.encode())
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        nearby = {data[max(0, each.start() - _NEARBY_BYTES) : each.start()] for each in re.finditer(stored, data)}
    words = {fold(word) for each in nearby for word in _WORD.findall(each.decode(errors="replace"))}
    return words - {"memory", "system", "temp", "pg_catalog", "information_schema"}


def _placeholder(kind: str, schema: str, name: str) -> str:
    """Return SQL that defines a type as text, or a macro that fails if it is called."""
    body = f"error({quote_text(f'the log needs the macro {name}')})"
    forms = (f"({', '.join(f'p{n}' for n in range(count))}) AS {body}" for count in range(_MOST_ARGUMENTS + 1))
    placed = quote_name(schema, name)
    defined = f"TYPE {placed} AS VARCHAR" if kind == "Type" else f"MACRO {placed}{', '.join(forms)}"
    return f"CREATE SCHEMA IF NOT EXISTS {quote_name(schema)}; CREATE {defined}"
