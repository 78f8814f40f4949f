"""CREATE MATERIALIZED VIEW."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.nodes import CreateView, IfExists
from millpond_engine.analysis import relation_kind, resolve_new
from millpond_engine.analysis.resolution import existing_schemas
from millpond_engine.catalog import store
from millpond_engine.catalog.model import View, ViewState
from millpond_engine.names import Name
from millpond_engine.refresh.binding import bind, in_context, rows_sql, runnable_query
from millpond_engine.refresh.full import replace_table
from millpond_engine.refresh.record import Request
from millpond_engine.refresh.run import run
from millpond_engine.results import Notice, Result
from millpond_engine.statements.define import (
    checked,
    draft,
    redefine,
    warn_of_lost_schedule,
    warn_of_unknown_exclusions,
)
from millpond_engine.targets.checks import check_tables
from millpond_engine.transactions.unit import Unit

if TYPE_CHECKING:
    from millpond_engine.sessions.session import Session


def create_view(session: Session, statement: CreateView) -> Result:
    view_id = session.engine.ids.next()

    def prepare(unit: Unit) -> View | None:
        name = _stored_spelling(unit, resolve_new(unit.connection, statement.name))
        new, old = draft(session, view_id, name, statement.definition), unit.structure.view_at.get(name)
        store.require_writable(unit, name)
        unit.assume_unchanged(name)
        is_taken = old is not None or relation_kind(unit.connection, name) != "none"
        if is_taken and statement.if_exists is IfExists.KEEP:
            unit.notices.append(Notice(f"'{name.name}' already exists, skipping", state=State.DUPLICATE_TABLE))
            return None
        if is_taken and (old is None or statement.if_exists is IfExists.FAIL):
            raise _taken(name, is_view=old is not None)
        view = _replace(unit, old, new) if old else _add(unit, new)
        if view is not old:
            check_tables(session, view)
        if statement.populate:
            return view
        if old is None or unit.catalog.states[view.key].is_replaced:
            _leave_empty(unit, view)
        return None

    run(session, prepare, Request())
    return Result()


def _stored_spelling(unit: Unit, name: Name) -> Name:
    """A name that is resolved keeps the letter case in which it was typed."""
    if name.schema in ("public", "main"):
        return replace(name, database=unit.structure.database_of(name).name)
    if schema := existing_schemas(unit.connection).get(name.key[:2]):
        return Name(*schema, name.name)
    raise SqlError(State.INVALID_SCHEMA_NAME, f"Schema '{name.database}.{name.schema}' does not exist")


def _taken(name: Name, *, is_view: bool) -> SqlError:
    if is_view:
        hint = "CREATE OR REFRESH MATERIALIZED VIEW replaces it."
        return SqlError(State.DUPLICATE_TABLE, f"Materialized view '{name.name}' already exists", hint=hint)
    return SqlError(State.DUPLICATE_TABLE, f"'{name.name}' already exists, and is not a materialized view")


def _add(unit: Unit, view: View) -> View:
    view, _ = checked(unit.session, view)
    store.add_view(unit, view, ViewState())
    warn_of_lost_schedule(unit, view)
    warn_of_unknown_exclusions(unit, view)
    if not unit.structure.database_of(view.name).holds_triggers:
        message = f"database '{view.name.database}' cannot hold triggers, so its views are always refreshed in full"
        hint = "A file from DuckDB 1.x can, once it has been attached with (STORAGE_VERSION 'v2.0.0')."
        unit.notices.append(Notice(message, hint=hint))
    return view


def _replace(unit: Unit, old: View, new: View) -> View:
    new = replace(new, id=old.id, name=old.name, created_at=old.created_at)
    state = unit.catalog.states[old.key]
    is_same = (new.definition, new.context, new.depends_on) == (old.definition, old.context, old.depends_on)
    if is_same and not state.is_disabled:
        return old
    return redefine(unit, old, new, replace(store.claim(unit, old), is_disabled=False))


def _leave_empty(unit: Unit, view: View) -> None:
    state, bound = unit.catalog.states[view.key], bind(unit.session, view, planned=True)
    with in_context(unit.session, view):
        rows = rows_sql(view, bound, runnable_query(unit.session, view, bound, with_rows=False))
        replace_table(unit, view, state, bound.checks, f"{rows} LIMIT 0")
    empty = replace(state, is_materialized=False, is_replaced=False, total=0, row_count=0, tallies=())
    store.save_state(unit, view, replace(empty, read=unit.commits.tick()))
