"""Choosing how a write runs: as it is, on a scratch copy, or with the capture triggers off."""

import re
from collections.abc import Sequence
from contextlib import ExitStack

import duckdb

from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.errors import SqlError, State
from millpond_engine.capture.logs import mark_reset, without_triggers
from millpond_engine.capture.merging import describe_exactly, run_exactly
from millpond_engine.capture.triggers import LOG_TRIGGERS, UPDATE_TRIGGER
from millpond_engine.capture.updating.size import is_too_large
from millpond_engine.capture.updating.staging import run_logged
from millpond_engine.duck import seam
from millpond_engine.duck.errors import translate
from millpond_engine.duck.results import Result, Values
from millpond_engine.duck.statements import run_plainly
from millpond_engine.model.names import Name
from millpond_engine.store.catalog.tables import is_referenced
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import Written, resolve_writes

MERGING_VERBS = (Verb.UPSERT, Verb.MERGE)
_ONLY_DEFINING = ("PREPARE", "CREATE TRIGGER")
# DuckDB 2.0.1 runs a MERGE's actions at once, so its update may read a segment of uncommitted rows, such as a scratch
# copy's, while its insert appends to it.
_TORN_READ = re.compile(r"Corrupted [\w -]+ segment")


def describe_write(transactor: Transactor, statement: Statement, values: Values) -> seam.Signature:
    """Return a write's result columns and parameters, even if capture triggers would make DuckDB refuse it."""
    if any(write.verb in MERGING_VERBS for write in statement.writes):
        for target in resolve_writes(transactor, statement):
            if target.verb in MERGING_VERBS and target.name in transactor.catalog.structure.log_at:
                shape = transactor.shape(target.name)
                return describe_exactly(transactor.db.connection, statement, values, shape)
    return seam.bind(transactor.db.connection, statement.text, values=values)


def write_rows(
    transactor: Transactor, unit: Unit, statement: Statement, values: Values, targets: Sequence[Written]
) -> Result:
    """Run a statement that writes these targets, by a route that lets their changes be captured."""
    try:
        return _write_rows(transactor, unit, statement, values, targets)
    except duckdb.Error as error:
        message = translate(error).message
        if _TORN_READ.match(message) and any(each.verb in MERGING_VERBS for each in targets):
            # The rows are sound, and a serialization failure is retried where that is possible.
            raise SqlError(
                State.SERIALIZATION_FAILURE,
                "could not serialize access: the statement's update overlapped its own insert",
                detail=message,
                hint="Run the transaction again.",
            ) from error
        raise


def _write_rows(
    transactor: Transactor, unit: Unit, statement: Statement, values: Values, targets: Sequence[Written]
) -> Result:
    refused = {each.name for each in targets if each.name in unit.structure.log_at and _is_refused(unit, each, targets)}
    refused |= _refused_in_triggers(transactor, unit, statement, targets)
    if statement.command not in _ONLY_DEFINING:
        refused |= _large_updates(unit, statement, values, targets, refused)
    if not refused:
        if not unit.is_begun:
            is_lone = len(targets) == 1 and not unit.footprint.triggered
            # Changing the declaration takes a statement, so a lone write that fires no trigger leaves it as it is.
            if not is_lone or targets[0].name in unit.structure.log_at:
                unit.db.declare_lone_writes(is_lone)
            unit.start_commit()
        return run_plainly(unit.connection, statement, values)
    unit.begin()
    is_direct = len(targets) == 1 and refused == {targets[0].name}
    if is_direct and statement.command in ("INSERT", "MERGE") and targets[0].verb in MERGING_VERBS:
        unit.writes += 1
        shape = unit.shape(targets[0].name)
        if result := run_exactly(unit.connection, statement, values, shape):
            return result
    return _write_without_triggers(unit, statement, values, refused, is_direct=is_direct)


def _is_refused(unit: Unit, target: Written, targets: Sequence[Written]) -> bool:
    """Return whether DuckDB refuses this write to a table that has triggers."""
    if target.verb in MERGING_VERBS or (target.verb is Verb.UPDATE and is_referenced(unit, target.name)):
        return True
    return len(targets) > 1 and not target.write.nested


def _refused_in_triggers(
    transactor: Transactor, unit: Unit, statement: Statement, targets: Sequence[Written]
) -> set[Name]:
    """Return the watched tables that a client's triggers upsert or merge into, which DuckDB refuses."""
    owners = resolve_writes(transactor, statement)[:1] if statement.command == "CREATE TRIGGER" else targets
    return _written_by_triggers(unit, owners, MERGING_VERBS)


def _large_updates(
    unit: Unit, statement: Statement, values: Values, targets: Sequence[Written], refused: set[Name]
) -> set[Name]:
    """Return the watched tables, apart from the `refused`, of which too many rows are updated for a trigger."""
    updated = {each.name for each in targets if each.verb is Verb.UPDATE and each.name in unit.structure.log_at}
    triggered = _written_by_triggers(unit, targets, [Verb.UPDATE])
    return {table for table in updated - refused if is_too_large(unit, table, statement, values)} | {
        table for table in triggered - refused if is_too_large(unit, table, None)
    }


def _written_by_triggers(unit: Unit, owners: Sequence[Written], verbs: Sequence[Verb]) -> set[Name]:
    """Return the watched tables that a client's triggers on `owners` would write with these verbs."""
    features = unit.store.features
    if not features.databases_with_triggers:
        return set()
    names = {(each.name.key[0], name) for each in owners for name in features.written_by_triggers(each.name, verbs)}
    return {table for table in unit.structure.log_at if (table.key[0], table.key[2]) in names} if names else set()


def _write_without_triggers(
    unit: Unit, statement: Statement, values: Values, tables: set[Name], *, is_direct: bool
) -> Result:
    """Run a statement with these tables' triggers off, and log its rows if that is possible, or else a reset.

    `is_direct` says that the statement writes one table, which is the one in `tables`.
    """
    for table in tables:
        unit.exclude_changes(table)
    names = (UPDATE_TRIGGER,) if is_direct and statement.command == "UPDATE" else LOG_TRIGGERS
    with ExitStack() as stack:
        for table in tables:
            stack.enter_context(without_triggers(unit, table, names))
        if is_direct and (result := run_logged(unit, next(iter(tables)), statement, values)):
            return result
        result = run_plainly(unit.connection, statement, values)
    if statement.command not in _ONLY_DEFINING:
        for table in tables:
            mark_reset(unit, unit.structure.log_at[table])
    return result
