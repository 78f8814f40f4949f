"""Renaming and dropping a view, with its hidden tables, logs and change capture."""

from dataclasses import replace
from functools import partial

from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.columns import with_column_renamed
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.capture.logs import end_log, trim_log
from millpond_engine.capture.triggers import EDIT_TRIGGERS, drop_triggers, edit_triggers
from millpond_engine.model.names import RESERVED_PREFIX, Name
from millpond_engine.model.records import View
from millpond_engine.refresh import history
from millpond_engine.refresh.running import Running
from millpond_engine.store.catalog import metadata
from millpond_engine.store.catalog.grants import drop_grants, move_grants
from millpond_engine.store.catalog.tables import (
    column_comments,
    comment_on_column,
    create_index,
    indexes_moved,
    indexes_on,
    needs_copy_to_rename,
)
from millpond_engine.store.transactions.unit import Unit


def require_own_table(view: View, action: str) -> None:
    """Refuse an action that needs the view's rows to be in a table here."""
    if view.is_in_lake:
        raise SqlError(
            State.FEATURE_NOT_SUPPORTED, f"{action} cannot be used on '{view.name.name}', which is stored in a lake"
        )


def rename_view(unit: Unit, view: View, new_name: Name, removal: str = "was renamed") -> View:
    """Give a view another name, in any schema of its database."""
    state = metadata.claim(unit, view)
    renamed = replace(view, name=new_name)
    has_triggers = unit.structure.database_of(view.name).holds_triggers and not view.is_in_lake
    unit.touch([view.name, renamed.name])
    unit.redefine([view.name.name, new_name.name])
    end_log(unit, view.name, removal)
    if has_triggers:
        unit.write(drop_triggers(view.name, EDIT_TRIGGERS))
    with indexes_moved(unit, view.name, renamed.name):
        if new_name.key[1] == view.name.key[1] and not needs_copy_to_rename(unit, view.name, new_name):
            unit.write(f"ALTER {view.kind} {view.name.sql} RENAME TO {quote_name(new_name.name)}")
        else:
            _move_table(unit, view, new_name)
    if has_triggers:
        unit.write(edit_triggers(renamed))
    metadata.save_view(unit, renamed, state)
    if view.is_in_lake:
        unit.store.functions.learn(unit.connection)
    move_grants(unit, view.name, renamed.name)
    history.rename(unit, renamed)
    return renamed


def _move_table(unit: Unit, view: View, new_name: Name) -> None:
    """Copy a view's table to a name that DuckDB cannot rename it to, such as one in another schema."""
    require_own_table(view, "SET SCHEMA")
    comments = (comment_on_column(new_name, *each) for each in column_comments(unit.db, view.name).items())
    unit.write(
        f"CREATE TABLE {new_name.sql} AS FROM {view.name.sql}; DROP TABLE {view.name.sql};"
        f"COMMENT ON TABLE {new_name.sql} IS {quote_text(view.definition.comment)}; {''.join(comments)}"
    )


def rename_stored_column(unit: Unit, view: View, column: str, new_name: str) -> None:
    """Rename a column of a view's table, its indexes and its quarantine. The view must have been claimed."""
    require_own_table(view, "RENAME COLUMN")
    table, indexes = view.name, indexes_on(unit, view.name)
    has_triggers = unit.structure.database_of(table).holds_triggers
    unit.touch([table])
    unit.redefine([table.name])
    end_log(unit, table, "had a column renamed")
    if has_triggers:
        unit.write(drop_triggers(table, EDIT_TRIGGERS))
    for index in indexes:
        unit.write(f"DROP INDEX {table.sibling(index.name).sql}")
    if indexes and not unit.is_autocommit:
        # The new indexes could keep rows that a refresh in this transaction deletes.
        parked = table.sibling(f"{RESERVED_PREFIX}_copy_{view.id}")
        _move_table(unit, view, parked)
        unit.write(f"ALTER TABLE {parked.sql} RENAME TO {quote_name(table.name)}")
    for each in table, view.quarantine:
        unit.write(f"ALTER TABLE IF EXISTS {each.sql} RENAME COLUMN {quote_name(column)} TO {quote_name(new_name)}")
    for index in indexes:
        create_index(unit, index.with_keys(with_column_renamed(index.keys, column, new_name)), table)
    if has_triggers:
        unit.write(edit_triggers(view))


def drop_view(running: Running, unit: Unit, view: View) -> None:
    running.cancel(view, background_only=True)
    state = metadata.claim(unit, view)
    unit.touch([view.name])
    unit.redefine([view.name.name])
    end_log(unit, view.name, "was dropped")
    unit.write(f"DROP {view.kind} IF EXISTS {view.name.sql}")
    for table in (view.quarantine, view.partition_directory, *map(view.stage_prefix.sibling, state.stages)):
        unit.write(f"DROP TABLE IF EXISTS {table.sql}")
    metadata.remove_view(unit, view)
    drop_grants(unit, view.name)
    history.forget(unit, view)
    trim_sources(unit, view)


def trim_sources(unit: Unit, view: View) -> None:
    """Stop logging what the view no longer reads.

    A client's transaction leaves this until it has committed, since it would conflict with any other that did the same.
    """
    tables = [each.name for each in view.binding.tables if unit.structure.can_capture(each.name, view.name)]
    for table in tables:
        if unit.is_autocommit:
            trim_log(unit, table)
        else:
            unit.follow_ups.append(partial(trim_log, table=table))
