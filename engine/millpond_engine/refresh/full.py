"""Replacing a view's table with its query's rows, counting expectations on the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.quoting import fold, quote_text
from millpond_engine.capture.triggers import edit_triggers, log_triggers
from millpond_engine.duck.resolution import relation_kind, table_columns
from millpond_engine.duck.results import Notice
from millpond_engine.model.expectations import FAILED_NAMES, Checks
from millpond_engine.model.names import RESERVED_PREFIX, TEMP_DATABASE, Name
from millpond_engine.model.records import View, ViewState
from millpond_engine.refresh.differences import logging_difference
from millpond_engine.store.catalog.tables import Index, column_comments, create_index, indexes_on, kept_comments
from millpond_engine.store.transactions.unit import Unit

_COUNTS = Name(TEMP_DATABASE, "main", f"{RESERVED_PREFIX}_counts")
_NESTED = ("STRUCT", "MAP", "UNION", "VARIANT")
_ROWS = f"{RESERVED_PREFIX}_rows"


@dataclass(frozen=True)
class Counts:
    """The query's rows, those that expectations kept, and the failures of each expectation."""

    total: int
    kept: int
    failed: tuple[int, ...]


def replace_table(unit: Unit, view: View, state: ViewState, checks: Checks, rows: str) -> Counts:
    """Replace the view's table with the rows of the query `rows` that pass its expectations."""
    unit.touch([view.name])
    unit.assume_unchanged(view.name)
    unit.change_schema()
    exists = relation_kind(unit.connection, view.name) == "table"
    with (
        _keeping_indexes_and_comments(unit, view, exists=exists),
        logging_difference(unit, view, state, exists=exists),
    ):
        return _build(unit, view, checks, rows)


def sort_table(unit: Unit, view: View, order: str) -> None:
    """Rewrite the view's table in this order. The rows stay the same, so its readers are told nothing."""
    unit.assume_unchanged(view.name)
    unit.change_schema()
    with _keeping_indexes_and_comments(unit, view, exists=True):
        unit.write(f"CREATE OR REPLACE TABLE {view.name.sql} AS FROM {view.name.sql} ORDER BY {order}")
    if log := unit.structure.log_at.get(view.name):
        unit.write(log_triggers(log))


def _create(unit: Unit, view: View, query: str) -> int:
    """Replace the table and return its row count, which a dynamic PIVOT does not report by itself."""
    counted = unit.write(f"CREATE OR REPLACE TABLE {view.name.sql} AS {query}")
    return int((counted or unit.query(f"SELECT count(*) FROM {view.name.sql}"))[0][0])


def _build(unit: Unit, view: View, checks: Checks, rows: str) -> Counts:
    failures = "".join(f", count(*) FILTER ({each})" for each in checks.violations)
    if not (checks.rejects or checks.verdicts):
        kept = _create(unit, view, rows)
        failed = unit.query(f"SELECT 0{failures} FROM {view.name.sql}")[0][1:] if failures else ()
        return Counts(kept, kept, failed)
    unit.query(f"CREATE TEMP TABLE {_COUNTS.sql} (counts BIGINT[])")
    steps = [f"INSERT INTO {_COUNTS.sql} SELECT [count(*){failures}] FROM {_ROWS}"]
    if checks.quarantines:
        rejected = f"SELECT {checks.own_columns}, {checks.failed_names} AS {FAILED_NAMES} FROM"
        unit.write(f"CREATE OR REPLACE TABLE {view.quarantine.sql} AS {rejected} ({rows}) LIMIT 0")
        steps.append(f"INSERT INTO {view.quarantine.sql} {rejected} {_ROWS} WHERE {checks.quarantined}")
    side_effects = "".join(f", {_ROWS}_{index} AS ({step})" for index, step in enumerate(steps))
    kept = _create(unit, view, f"WITH {_ROWS} AS MATERIALIZED ({rows}){side_effects} {checks.kept_rows(_ROWS)}")
    [((total, *counts),)] = unit.query(f"FROM {_COUNTS.sql}")
    unit.query(f"DROP TABLE {_COUNTS.sql}")
    return Counts(total, kept, tuple(counts))


@contextmanager
def _keeping_indexes_and_comments(unit: Unit, view: View, *, exists: bool) -> Iterator[None]:
    """Restore afterwards the indexes, comments and triggers that CREATE OR REPLACE silently drops."""
    may_have_any = exists and unit.store.features.may_have_indexes_or_comments(view.name)
    indexes = indexes_on(unit, view.name) if may_have_any else []
    changed = set(view.binding.columns) - set(table_columns(unit.connection, view.name)) if indexes else set()
    nested = {fold(column.name) for column in changed if column.type.endswith("]") or column.type.startswith(_NESTED)}
    comments = column_comments(unit.db, view.name) if may_have_any else {}
    yield
    statements = kept_comments(view.name, comments, view.binding.columns)
    if view.definition.comment is not None:
        statements.append(f"COMMENT ON TABLE {view.name.sql} IS {quote_text(view.definition.comment)};")
    if unit.structure.database_of(view.name).holds_triggers:
        statements.append(edit_triggers(view))
    for index in indexes:
        if not (nested.isdisjoint(classify(index.sql).words) and _binds(unit, index, view.name)):
            unit.notices.append(Notice(f"index '{index.name}' was dropped: it does not fit the view's new columns"))
    if statements:
        unit.write("".join(statements))


def _binds(unit: Unit, index: Index, table: Name) -> bool:
    """Create the index, and return False if it does not bind."""
    try:
        create_index(unit, index, table)
    except duckdb.BinderException:
        return False
    return True
