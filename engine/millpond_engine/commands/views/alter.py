"""ALTER MATERIALIZED VIEW."""

from dataclasses import replace
from functools import partial
from typing import Any

from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.pipeline import nodes
from millpond_dialect.postgres.columns import with_column_renamed
from millpond_dialect.quoting import fold
from millpond_engine.commands.naming import find_view, require_view, shown_parts
from millpond_engine.commands.views.define import check_name, redefine, stored_spelling
from millpond_engine.duck.resolution import table_columns
from millpond_engine.duck.results import Notice, Result
from millpond_engine.model.names import RESERVED_PREFIX, Name
from millpond_engine.model.records import View
from millpond_engine.refresh.binding import Binder
from millpond_engine.refresh.health import activate, own_problem
from millpond_engine.refresh.lifecycle import rename_stored_column, rename_view
from millpond_engine.schedule.following import schedule_of
from millpond_engine.sources.own_tables import refuse_own_tables
from millpond_engine.store.catalog import metadata
from millpond_engine.store.catalog.grants import exchange_grants
from millpond_engine.store.catalog.tables import indexes_moved
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor


def alter_view(binder: Binder, transactor: Transactor, statement: nodes.AlterView) -> Result:
    def work(unit: Unit) -> None:
        if statement.if_exists and find_view(transactor, statement.name) is None:
            unit.notices.append(Notice(f"materialized view '{statement.name[-1]}' does not exist, skipping"))
        else:
            _apply(binder, transactor, unit, require_view(transactor, statement.name), statement.alteration)

    transactor.atomically(work)
    return Result()


def swap_partner(transactor: Transactor, one: Name, other: Parts) -> Parts:
    """Return the name after SWAP WITH, which if it is bare lies in the schema of the name before it."""
    return other if len(other) > 1 else shown_parts(transactor, one.sibling(other[0]))


def require_swappable(one: Name, other: Name) -> None:
    if one == other or one.key[:2] != other.key[:2]:
        raise SqlError(State.INVALID_OBJECT_DEFINITION, "SWAP WITH takes two different names in the same schema")


def _without_expectation(unit: Unit, view: View, alteration: nodes.DropExpectation) -> View | None:
    """Return the view without the expectation, or None if it has no such expectation and IF EXISTS was given."""
    kept = tuple(each for each in view.definition.expectations if fold(each.name) != fold(alteration.name))
    if kept != view.definition.expectations:
        return _with_clauses(view, expectations=kept)
    missing = f"Constraint '{alteration.name}' of materialized view '{view.name.name}' does not exist"
    if not alteration.if_exists:
        raise SqlError(State.UNDEFINED_OBJECT, missing)
    unit.notices.append(Notice(f"{missing}, skipping"))
    return None


def _with_clauses(view: View, **clauses: Any) -> View:
    return replace(view, definition=replace(view.definition, **clauses))


def _set_paused(unit: Unit, view: View, alteration: nodes.SetPaused) -> None:
    if schedule_of(view, unit.store.settings.pipeline) is None:
        raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, f"Materialized view '{view.name.name}' has no schedule")
    metadata.save_view(unit, replace(view), replace(metadata.claim(unit, view), is_paused=alteration.paused))


def _set_active(binder: Binder, transactor: Transactor, unit: Unit, view: View, alteration: nodes.SetActive) -> None:
    if not alteration.active:
        return metadata.save_view(unit, replace(view), replace(metadata.claim(unit, view), is_disabled=True))
    for each in unit.structure.graph.upstream(view):
        state = unit.catalog.states[each.key]
        if state.is_disabled:
            raise SqlError(
                State.OBJECT_NOT_IN_PREREQUISITE_STATE,
                f"Materialized view '{view.name.name}' depends on '{each.name.name}', which was made INACTIVE",
                hint="Make that one ACTIVE first.",
            )
        if own_problem(binder, transactor, each, state):
            activate(binder, transactor, unit, each)
    return activate(binder, transactor, unit, view)


def _swap(transactor: Transactor, unit: Unit, view: View, alteration: nodes.SwapWith) -> None:
    other = require_view(transactor, swap_partner(transactor, view.name, alteration.other))
    require_swappable(view.name, other.name)
    with indexes_moved(unit, view.name, other.name):  # Indexed under its temporary name, it would have to be copied.
        parked = rename_view(unit, view, view.name.sibling(f"{RESERVED_PREFIX}_swap_{view.id}"), "was swapped")
        rename_view(unit, other, view.name, "was swapped")
        rename_view(unit, parked, other.name)
    exchange_grants(unit, view.name, other.name)  # The renames moved them, and they are to stay with the names.


def _rename(unit: Unit, view: View, name: Name) -> None:
    check_name(name)
    rename_view(unit, view, name)


def _rename_column(
    binder: Binder, transactor: Transactor, unit: Unit, view: View, alteration: nodes.RenameColumn
) -> None:
    """Rename a column at once, and declare its new name in the definition and in the clauses that use it."""
    column, new_name, definition = alteration.column, alteration.new_name, view.definition
    names = [each.name for each in table_columns(unit.connection, view.name)]
    if fold(column) not in map(fold, names):
        raise SqlError(State.UNDEFINED_COLUMN, f'column "{column}" does not exist')
    if names != [each.name for each in view.binding.columns]:
        message = f"Materialized view '{view.name.name}' has not been refreshed since its columns were redefined"
        raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    position = list(map(fold, names)).index(fold(column))
    declared = [*definition.columns, *map(nodes.DeclaredColumn, names[len(definition.columns) : position + 1])]
    declared[position] = replace(declared[position], name=new_name)
    renamed = partial(with_column_renamed, column=column, new_name=new_name)
    new = _with_clauses(
        view,
        columns=tuple(declared),
        expectations=tuple(
            replace(
                each,
                expression=renamed(each.expression),
                original=each.original and replace(each.original, text=renamed(each.original.text)),
            )
            for each in definition.expectations
        ),
        partition_by=definition.partition_by and renamed(definition.partition_by),
    )
    redefine(binder, transactor, unit, view, new, metadata.claim(unit, view))
    rename_stored_column(unit, view, column, new_name)


def _apply(binder: Binder, transactor: Transactor, unit: Unit, view: View, alteration: nodes.Alteration) -> None:
    new = None
    match alteration:
        case nodes.SetQuery():
            new = replace(
                _with_clauses(view, query=alteration.query, original=alteration.original),
                context=unit.db.settings.context,
            )
        case nodes.AddExpectation():
            new = _with_clauses(view, expectations=(*view.definition.expectations, alteration.expectation))
        case nodes.DropExpectation():
            new = _without_expectation(unit, view, alteration)
        case nodes.SetSchedule():
            new = _with_clauses(view, schedule=alteration.schedule)
        case nodes.SetPolicy():
            new = _with_clauses(view, policy=alteration.policy)
        case nodes.SetProperties():
            new = _with_clauses(view, properties=view.definition.properties | alteration.properties)
        case nodes.SetPaused():
            _set_paused(unit, view, alteration)
        case nodes.SetActive():
            _set_active(binder, transactor, unit, view, alteration)
        case nodes.RenameTo():
            _rename(unit, view, view.name.sibling(alteration.name))
        case nodes.SetSchema():
            _rename(unit, view, stored_spelling(unit, replace(view.name, schema=alteration.schema)))
        case nodes.RenameColumn():
            _rename_column(binder, transactor, unit, view, alteration)
        case nodes.SwapWith():
            _swap(transactor, unit, view, alteration)
    if new:
        new = redefine(binder, transactor, unit, view, new, metadata.claim(unit, view))
        if isinstance(alteration, nodes.SetQuery):
            refuse_own_tables(binder.remotes, transactor, new)
