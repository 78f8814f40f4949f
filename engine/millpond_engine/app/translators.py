"""Builds a translator that looks names up as one session sees them."""

from collections.abc import Mapping, Sequence
from functools import partial

import duckdb

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.names import Parts
from millpond_dialect.postgres.declared import CHAR, JSONB, VARCHAR
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.app.file_reads import reads_files
from millpond_engine.codecs.pgtypes import BY_NAME
from millpond_engine.codecs.table import composite_codec
from millpond_engine.commands.writes.declared_columns import declared_columns
from millpond_engine.duck import seam
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.query.postgres.queries import Translator
from millpond_engine.query.postgres.relations import RelationColumn
from millpond_engine.query.postgres.rules import rewrite
from millpond_engine.query.postgres.statements import StatementTranslator
from millpond_engine.query.postgres.types import Describe, Scope
from millpond_engine.query.repeatable import builtins
from millpond_engine.store.transactor import Transactor

_DECLARED = {JSONB: "jsonb", CHAR: "bpchar", VARCHAR: "varchar"}


def statement_translator(
    transactor: Transactor,
    statement: Statement,
    describe: Describe,
    is_postgres: bool,
    spelled_out: Mapping[str, str] | None = None,
    parameters: Mapping[str, str] | None = None,
) -> StatementTranslator:
    """Return the translator for a statement. `parameters` has the declared types by number."""
    scope = Scope(
        describe, parameters or {}, rewrite, partial(relation_columns, transactor), partial(_type_name, transactor)
    )
    translator = Translator(is_postgres, called_macros(transactor, statement), spelled_out or {})
    path = transactor.db.settings.in_force.search_path
    schemas = [schema for database, schema in path if fold(database) == fold(path[0][0])]
    return StatementTranslator(
        translator, scope, partial(_stored_columns, transactor), schemas, partial(reads_files, transactor)
    )


def _type_name(transactor: Transactor, type_: str) -> str:
    """Return PostgreSQL's name for the type as which one of DuckDB's is sent, or for a declared one."""
    if declared := _DECLARED.get(type_.rstrip("[]")):
        return BY_NAME[f"_{declared}" if type_.endswith("]") else declared].sql_name
    return composite_codec(transactor.db.connection.sqltype(type_)).pg.sql_name


def relation_columns(transactor: Transactor, name: Sequence[str]) -> Sequence[RelationColumn]:
    try:
        return declared_columns(transactor, name) if name else []
    except duckdb.Error:
        return []  # The statement will fail in the same way, if it does read that relation.


def _stored_columns(transactor: Transactor, parts: Parts) -> list[str]:
    table = transactor.resolve(parts)
    is_table = table and relation_kind(transactor.db.connection, table) == "table"
    return list(transactor.shape(table).stored) if table and is_table else []


def called_macros(transactor: Transactor, statement: Statement) -> set[str]:
    """Return the functions that a statement calls, that DuckDB lacks, and that the user has defined."""
    db, found = transactor.db, set()
    for name in statement.calls & (transactor.store.functions.macros | db.temporary_names):
        if name in builtins(db.connection):
            continue
        try:
            seam.bind(db.connection, f"SELECT {quote_name(name)}()")
        except duckdb.CatalogException:
            continue  # It is in a schema that this session does not search.
        except duckdb.BinderException:
            pass  # It takes arguments.
        found.add(name)
    return found
