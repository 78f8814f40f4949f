"""Choosing how a DDL statement runs, where it concerns a table's columns, constraints or indexes."""

from collections.abc import Callable
from contextlib import nullcontext

from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.errors import SqlError, State
from millpond_engine.capture.logs import without_triggers
from millpond_engine.commands.writes.tables.altering import alter_table
from millpond_engine.commands.writes.tables.checks import with_qualified_checks
from millpond_engine.commands.writes.tables.creating import create_table
from millpond_engine.commands.writes.tables.definition import TableDefinition
from millpond_engine.commands.writes.tables.following import following
from millpond_engine.commands.writes.tables.remaking import needs_remaking_to_index, remake
from millpond_engine.duck.results import Result
from millpond_engine.model.names import Name
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import ROW_VERBS, Written


def run_table_statement(
    transactor: Transactor, unit: Unit, target: Written, run: Callable[[Statement], Result], statement: Statement
) -> Result:
    """Run any DDL statement. `run` hands one to DuckDB."""
    table = target.name
    is_recorded = table in unit.structure.constraints or unit.structure.keys_of(table)
    if is_recorded and statement.command in ("EXPLAIN", "PREPARE", "EXECUTE") and target.verb not in ROW_VERBS:
        message = f"{statement.command} cannot take a change to '{table.name}', whose constraints the server keeps"
        raise SqlError(State.FEATURE_NOT_SUPPORTED, message)
    with following(transactor, unit, statement, target):
        if statement.command == "CREATE TABLE":
            return create_table(transactor, unit, with_qualified_checks(unit, statement, table), table, run)
        if statement.command == "ALTER TABLE":
            return alter_table(transactor, unit, with_qualified_checks(unit, statement, table), table, run)
        if target.verb is Verb.INDEX and _needs_new_storage(unit, statement, table):
            with without_triggers(unit, table) if table in unit.structure.log_at else nullcontext():
                remake(unit, TableDefinition.read(unit, table))
        return run(statement)


def _needs_new_storage(unit: Unit, create_index: Statement, table: Name) -> bool:
    if table in unit.footprint.updated:
        return True  # DuckDB cannot index rows that this transaction has updated in place.
    return needs_remaking_to_index(unit, table, is_unique="unique" in create_index.words)
