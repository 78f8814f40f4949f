"""The checks that refuse what no client may do, and what a read-only user or transaction may not."""

import re
from collections.abc import Sequence

from millpond_dialect.classifying.statement import Kind, Statement, Verb
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.pipeline import nodes, source_nodes
from millpond_dialect.quoting import fold
from millpond_engine.commands.written_paths import check_written_paths
from millpond_engine.duck import seam
from millpond_engine.duck.results import Values
from millpond_engine.model.catalog import Structure
from millpond_engine.model.names import RESERVED_PREFIX, RESERVED_SCHEMAS, TEMP_DATABASE, Name
from millpond_engine.store.catalog.metadata import refuse_in_source
from millpond_engine.store.schema_features import read_trigger_writes
from millpond_engine.store.sequences.guard import refuse_undivertable_calls
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import ROW_VERBS, Written

_SERVER_TABLES = re.compile(
    r"(log|stage|quarantine|partitions)_\d{16}.*|materialized_views|expectations|schedules|(run|expectation)_logs"
    r"|format|view_states|logs|edited_views|unfinished_runs|publications|sources|source_files|voucher|constraints|deployed|alerted"
)
_LOG_FILE = re.compile(r"\.wal\b", re.IGNORECASE)
_BEFORE_PATH = ("attach", "or", "replace", "if", "not", "exists", "database")
_SHARED_OBJECTS = frozenset({"secret", "external"})
_READING_COMMANDS = frozenset(
    {"", "SELECT", "SHOW", "DESCRIBE", "SUMMARIZE", "EXPLAIN", "CALL", "PRAGMA", "USE", "SET", "RESET"}
    | {"PREPARE", "EXECUTE", "DEALLOCATE"}
)
_CHECKPOINTS = frozenset({"checkpoint", "force_checkpoint"})
_WRITING_FUNCTIONS = _CHECKPOINTS | {"pipeline_fires"}
_READING_STATEMENTS = (nodes.ExplainCreate, nodes.ShowCreate, nodes.NoCache, source_nodes.ShowCreateSource)


def check_statement(transactor: Transactor, statement: Statement, values: Values) -> None:
    """Refuse a statement that its text shows to be forbidden, or to write where only reading is allowed."""
    is_shared = any(write.kind is Kind.OTHER for write in statement.writes) and statement.words & _SHARED_OBJECTS
    if is_shared or statement.command in ("CONNECT", "DISCONNECT", "INSTALL"):
        hint = "Secrets, extensions and remote databases come from the configuration: [secrets], extensions, [attach]."
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f"permission denied for {statement.command}", hint=hint)
    if transactor.read_only and (not _only_reads(statement) or _copies_in_cte(statement)):
        transactor.require_writer()
    refuse_undivertable_calls(statement)
    check_written_paths(transactor.store.settings, statement, values)
    if statement.command in ("CHECKPOINT", "FORCE") or not statement.calls.isdisjoint(_CHECKPOINTS):
        transactor.store.space.require_room()
    transaction = transactor.transaction
    if transaction and transaction.read_only:
        is_export = statement.command in ("COPY", "EXPORT") and not statement.writes
        if not is_export and not _only_reads(statement):
            raise SqlError(
                State.READ_ONLY_SQL_TRANSACTION, f"cannot execute {statement.command} in a read-only transaction"
            )


def _only_reads(statement: Statement) -> bool:
    if statement.writes or not statement.calls.isdisjoint(_WRITING_FUNCTIONS):
        return False
    if isinstance(statement.pipeline, nodes.CallProcedure):
        return statement.pipeline.procedure == "matviewstatus"
    if statement.pipeline:
        return isinstance(statement.pipeline, _READING_STATEMENTS)
    return statement.command in _READING_COMMANDS


def _copies_in_cte(statement: Statement) -> bool:
    """Return whether the body of a CTE is a COPY, which writes a file although the statement is a query."""
    if not statement.words.issuperset(("with", "copy")):
        return False
    keys = [token.key for token in statement.tokens]
    return any(
        keys[at - 2] in ("as", "materialized") and keys[at - 1 : at + 1] == ["(", "copy"] for at in range(len(keys))
    )


def check_binding(transactor: Transactor, statement: Statement, values: Values) -> None:
    """Refuse a read-only query that calls nextval() through a view or macro, which only binding reveals."""
    is_read_only = transactor.read_only or (transactor.transaction and transactor.transaction.read_only)
    if (
        is_read_only
        and statement.command == "SELECT"
        and seam.bind(transactor.db.connection, statement.text, values=values).writes
    ):
        raise SqlError(State.READ_ONLY_SQL_TRANSACTION, "cannot execute a query that writes in a read-only transaction")


def check_targets(transactor: Transactor, statement: Statement, targets: Sequence[Written]) -> None:
    """Refuse a write to the server's own objects, to a materialized view, or to a database that must stay."""
    structure = transactor.catalog.structure
    for target in targets:
        _, schema, name = target.name.key
        names = [name, target.write.new_name or "", *(statement.words if target.verb is Verb.TRIGGER else ())]
        if schema in RESERVED_SCHEMAS or any(fold(each).startswith(RESERVED_PREFIX) for each in names):
            raise SqlError(
                State.INSUFFICIENT_PRIVILEGE,
                f"permission denied: '{'.'.join(target.write.name)}' is kept by the server",
            )
        _check_sources(transactor.store.catalog.structure, statement, target)
        if target.write.kind is Kind.DATABASE:
            _check_database(transactor, structure, target)
            _check_attached_path(statement)
        elif target.is_relation:
            _check_relation(transactor, statement, target)
        if target.verb in ROW_VERBS and transactor.store.features.may_have_triggers(target.name):
            _check_triggers(transactor, target.name)


def _check_sources(structure: Structure, statement: Statement, target: Written) -> None:
    refuse_in_source(structure, target.name)
    if target.write.kind is Kind.SCHEMA and len(parts := target.write.name) > 1:
        outermost = parts[0] if target.name.schema == ".".join(parts) else parts[1]
        refuse_in_source(structure, Name(target.name.database, outermost, ""))
    if statement.command == "CREATE TRIGGER" and target.verb in ROW_VERBS:
        # A trigger's body binds in the search path of whoever fires it.
        for name in structure.source_tables:
            if name.key[2] == target.name.key[2] and name.ends_with(target.write.name):
                refuse_in_source(structure, name)
    if target.write.kind is Kind.SCHEMA and target.verb in (Verb.DROP, Verb.REPLACE, Verb.RENAME):
        for name in (each for each in structure.file_source_at if each.key[:2] == target.name.key[:2]):
            message = f"Schema '{name.schema}' holds the source '{name.name}'"
            raise SqlError(State.DEPENDENT_OBJECTS_STILL_EXIST, message, hint="Use DROP SOURCE first.")


def _check_triggers(transactor: Transactor, table: Name) -> None:
    """Refuse a write whose triggers would change a source's table or a materialized view that is newer than they."""
    structure = transactor.store.catalog.structure
    written = transactor.store.features.written_by_triggers(table, ROW_VERBS)
    is_in_source = any(name.key[2] in written for name in structure.source_tables)
    if not is_in_source and not any(name.key[2] in written for name in structure.view_at):
        return
    for write in read_trigger_writes(transactor.db, table):
        name = transactor.resolve(write.name)
        if name and (structure.source_of(name) or name in transactor.catalog.structure.view_at):
            raise SqlError(
                State.WRONG_OBJECT_TYPE,
                f"A trigger on '{table.name}' writes to '{name.schema}.{name.name}', which clients cannot change",
                hint="Make the trigger again, and name the table that it writes with its schema.",
            )


def _check_relation(transactor: Transactor, statement: Statement, target: Written) -> None:
    structure, latest = transactor.catalog.structure, transactor.store.catalog.structure
    # DuckDB takes its snapshot at the first read, so it may hold a view that is newer than the transaction's catalog.
    is_newer = transactor.unit is not None and target.name not in transactor.unit.base.structure.view_at
    is_view = target.name in structure.view_at or (is_newer and target.name in latest.view_at)
    if statement.command == "CREATE TRIGGER" and target.verb in ROW_VERBS and len(target.write.name) < 3:
        # A trigger's body binds in the search path of whoever fires it.
        is_view = any(name.key[2] == target.name.key[2] for name in structure.view_at)
        if _SERVER_TABLES.fullmatch(target.name.key[2]) and len(target.write.name) == 1:
            raise SqlError(State.INSUFFICIENT_PRIVILEGE, f"A trigger must name '{target.name.name}' with its schema")
    is_renamed = target.verb is Verb.RENAME and statement.command.startswith("ALTER")
    if is_view and not is_renamed and target.verb not in (Verb.INDEX, Verb.COMMENT, Verb.CREATE):
        raise SqlError(
            State.WRONG_OBJECT_TYPE,
            f"'{target.name.name}' is a materialized view, and cannot be changed by {statement.command}",
            hint="Change its sources and REFRESH it, or use ALTER or DROP MATERIALIZED VIEW.",
        )


def _check_attached_path(statement: Statement) -> None:
    """Refuse an ATTACH that might create a database at the path of another's write-ahead log."""
    if "attach" not in statement.words:
        return
    tokens = statement.tokens
    start = next((index for index, token in enumerate(tokens) if token.key not in _BEFORE_PATH), 0)
    path, *following = tokens[start : start + 2]
    is_constant = path.kind is TokenKind.STRING and all(token.key in ("as", "(", ";") for token in following)
    if not is_constant or _LOG_FILE.search(path.value):
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, "ATTACH takes a path in quotes that does not end in .wal")


def _check_database(transactor: Transactor, structure: Structure, target: Written) -> None:
    key = target.name.key[0]
    is_served = key == fold(transactor.store.database) or key == TEMP_DATABASE
    if target.verb in (Verb.DROP, Verb.REPLACE, Verb.RENAME) and is_served:
        raise SqlError(State.OBJECT_IN_USE, f"'{target.name.database}' is the served database, and must stay attached")
    # IMPORT DATABASE runs a script, which may name any database.
    is_reached = any(each.has_metadata for name, each in structure.databases.items() if key in ("", name))
    if target.verb in (Verb.INSERT, Verb.RENAME) and is_reached:
        raise SqlError(
            State.FEATURE_NOT_SUPPORTED,
            "A database that has materialized views cannot be renamed or copied into"
            if key
            else "IMPORT DATABASE runs a script, so it is refused while any attached database has materialized views",
            hint="Load the tables one by one, or use a new file with no other database attached.",
        )
