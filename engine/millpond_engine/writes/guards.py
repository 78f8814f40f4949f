"""What no client may do, and what a read-only one may not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from duckdb import _seam

from millpond_dialect import nodes
from millpond_dialect.errors import SqlError, State
from millpond_dialect.statement import Kind, Statement, Verb
from millpond_engine.catalog.snapshot import Structure
from millpond_engine.names import METADATA_SCHEMA, RESERVED_PREFIX, STATE_SCHEMA, TEMP_DATABASE
from millpond_engine.results import Values
from millpond_engine.writes.targets import ROW_VERBS, Written

if TYPE_CHECKING:
    from millpond_engine.session import Session

_RESERVED_SCHEMAS = (METADATA_SCHEMA, STATE_SCHEMA)
# The first runs statements that no token shows. The others change the whole server, past the configuration's lock.
_FORBIDDEN_FUNCTIONS = frozenset(
    {
        "json_execute_serialized_sql",
        "add_grammar_extension",
        "remove_grammar_extension",
        "enable_logging",
        "disable_logging",
        "enable_profiling",
    }
)
_READING_COMMANDS = frozenset(
    {"", "SELECT", "SHOW", "DESCRIBE", "SUMMARIZE", "EXPLAIN", "CALL", "PRAGMA", "USE", "SET", "RESET"}
    | {"PREPARE", "EXECUTE", "DEALLOCATE"}
)
_WRITING_FUNCTIONS = frozenset({"pipeline_fires", "checkpoint", "force_checkpoint"})
_READING_STATEMENTS = (nodes.ExplainCreate, nodes.ShowCreate, nodes.NoCache)


def check_statement(session: Session, statement: Statement, values: Values) -> None:
    if forbidden := statement.words & _FORBIDDEN_FUNCTIONS:
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f"{min(forbidden)}() is not available through the server")
    if session.read_only and not _only_reads(session, statement, values):
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f'permission denied: user "{session.user}" is read-only')
    transaction = session.transaction
    if transaction and transaction.read_only:
        is_export = statement.command in ("COPY", "EXPORT") and not statement.writes
        if not is_export and not _only_reads(session, statement, values):
            raise SqlError(
                State.READ_ONLY_SQL_TRANSACTION, f"cannot execute {statement.command} in a read-only transaction"
            )


def _only_reads(session: Session, statement: Statement, values: Values) -> bool:
    if statement.writes or not statement.calls.isdisjoint(_WRITING_FUNCTIONS):
        return False
    if isinstance(statement.pipeline, nodes.CallProcedure):
        return statement.pipeline.procedure == "matviewstatus"
    if statement.pipeline:
        return isinstance(statement.pipeline, _READING_STATEMENTS)
    return statement.command in _READING_COMMANDS


def check_binding(session: Session, statement: Statement, values: Values) -> None:
    """Only the binder knows that a query reaches nextval() through a view or a macro."""
    is_read_only = session.read_only or (session.transaction and session.transaction.read_only)
    if (
        is_read_only
        and statement.command == "SELECT"
        and _seam.bind(session.connection, statement.text, values=values).writes
    ):
        raise SqlError(State.READ_ONLY_SQL_TRANSACTION, "cannot execute a query that writes in a read-only transaction")


def check_targets(session: Session, statement: Statement, targets: Sequence[Written]) -> None:
    structure = session.catalog.structure
    for target in targets:
        _, schema, name = target.name.key
        names = [name, target.write.new_name or "", *(statement.words if target.verb is Verb.TRIGGER else ())]
        if schema in _RESERVED_SCHEMAS or any(each.lower().startswith(RESERVED_PREFIX) for each in names):
            raise SqlError(
                State.INSUFFICIENT_PRIVILEGE,
                f"permission denied: '{'.'.join(target.write.name)}' is kept by the server",
            )
        if target.write.kind is Kind.DATABASE:
            _check_database(session, structure, target)
        elif target.is_relation:
            _check_relation(structure, statement, target)


def _check_relation(structure: Structure, statement: Statement, target: Written) -> None:
    is_view = target.name in structure.view_at
    if statement.command == "CREATE TRIGGER" and target.verb in ROW_VERBS and len(target.write.name) < 3:
        # A trigger's body binds in the search path of whoever fires it.
        is_view = any(name.key[2] == target.name.key[2] for name in structure.view_at)
    if is_view and target.verb not in (Verb.INDEX, Verb.COMMENT, Verb.RENAME, Verb.CREATE):
        raise SqlError(
            State.WRONG_OBJECT_TYPE,
            f"'{target.name.name}' is a materialized view, and cannot be changed by {statement.command}",
            hint="Change its sources and REFRESH it, or use ALTER or DROP MATERIALIZED VIEW.",
        )


def _check_database(session: Session, structure: Structure, target: Written) -> None:
    key = target.name.key[0]
    is_served = key == session.engine.database.lower() or key == TEMP_DATABASE
    if target.verb in (Verb.DROP, Verb.REPLACE, Verb.RENAME) and is_served:
        raise SqlError(State.OBJECT_IN_USE, f"'{target.name.database}' is the served database, and must stay attached")
    # IMPORT DATABASE runs a script, which may name any database.
    is_reached = any(each.has_metadata for name, each in structure.databases.items() if key in ("", name))
    if target.verb in (Verb.INSERT, Verb.RENAME) and is_reached:
        raise SqlError(
            State.FEATURE_NOT_SUPPORTED,
            "A database that has materialized views cannot be renamed, imported into or copied into",
            hint="Copy the tables that you need with CREATE TABLE ... AS or INSERT.",
        )
