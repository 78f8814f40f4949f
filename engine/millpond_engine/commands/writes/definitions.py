"""Running ordinary DDL. It succeeds whatever views read its object, and those go inactive if they must."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from millpond_dialect.classifying.statement import Kind, Statement, Verb
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.postgres.columns import altered_columns
from millpond_dialect.quoting import fold, quote_text
from millpond_engine.capture.integrity import restore_capture
from millpond_engine.capture.logs import end_log, fence, note_alteration, without_triggers
from millpond_engine.commands.guards import check_targets
from millpond_engine.commands.loading import DatabaseLoader, note_public_schema
from millpond_engine.commands.naming import shown
from millpond_engine.commands.writes.grants import keeping_grants
from millpond_engine.commands.writes.importing import run_import
from millpond_engine.commands.writes.partitioned import forget_partitioning
from millpond_engine.commands.writes.tables.definition import TableDefinition
from millpond_engine.commands.writes.tables.remaking import needs_remaking_to_index, remake
from millpond_engine.duck.opening import DEFAULT_SCHEMA
from millpond_engine.duck.recovery import attach_recovering
from millpond_engine.duck.resolution import is_temporary, relation_kind, table_columns
from millpond_engine.duck.results import Notice, Result, Values
from millpond_engine.duck.statements import run_plainly
from millpond_engine.model.names import TEMP_DATABASE, Name
from millpond_engine.model.records import View
from millpond_engine.refresh.lifecycle import drop_view, rename_view
from millpond_engine.refresh.running import Running
from millpond_engine.store.catalog import metadata
from millpond_engine.store.catalog.tables import (
    column_comments,
    comment_of,
    entries_on,
    indexes_moved,
    indexes_on,
    kept_comments,
    needs_copy_to_rename,
    referenced_tables,
)
from millpond_engine.store.commits import ANY_NAME
from millpond_engine.store.transactions.checkpoint_pause import Hold
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import ROW_VERBS, Written, resolve_writes

_BUILT_IN = "FROM system.main.duckdb_functions() WHERE internal AND function_name = $1 LIMIT 1"
_ACCESS_MODES = frozenset(("read_only", "readonly", "read_write", "readwrite"))
_REMOVALS = {Verb.DROP: "was dropped", Verb.REPLACE: "was replaced", Verb.RENAME: "was renamed"}


def run_definition(
    running: Running,
    transactor: Transactor,
    unit: Unit,
    statement: Statement,
    targets: Sequence[Written],
    run: Callable[[Statement], Result],
) -> Result:
    """Run a DDL statement through `run`, keeping views and change logs in step with it."""
    first = targets[0]
    view = unit.structure.view_at.get(first.name) if first.is_relation else None
    if view and first.verb is Verb.RENAME and first.write.new_name:
        rename_view(unit, view, view.name.sibling(first.write.new_name))
        return Result()
    logs = unit.structure.log_at
    with ExitStack() as stack:
        for target in targets:
            if target.verb not in ROW_VERBS:
                _record_change(unit, statement, target)
                stack.enter_context(_around_ddl(running, unit, statement, target))
                stack.enter_context(keeping_grants(unit, statement, target))
                stack.enter_context(_keeping_comments(unit, statement, target))
                unit.alter(_altered_entries(unit, statement, target))
        result = run(statement)
    if "cascade" in statement.words and first.verb is Verb.DROP:
        _after_cascade(unit, first)
    if first.verb is Verb.DROP:
        _mention_inactive(
            transactor, unit, {each.name for each in targets} | (logs.keys() - unit.structure.log_at.keys())
        )
    if first.write.kind in (Kind.VIEW, Kind.MACRO) or first.verb is Verb.RENAME:
        unit.store.functions.note(unit.connection, statement)
    return result


def run_database_statement(
    loader: DatabaseLoader, transactor: Transactor, statement: Statement, values: Values
) -> Result:
    """Run ATTACH, DETACH or the loading of a whole database. These commit at once, since all sessions share them."""
    if transactor.unit is not None:
        raise SqlError(
            State.ACTIVE_SQL_TRANSACTION, f"{statement.command} cannot run in a transaction that has a fixed snapshot"
        )
    transactor.await_pause(Hold.TRANSACTIONS)
    targets = resolve_writes(transactor, statement)
    check_targets(transactor, statement, targets)
    is_import = statement.command.startswith("IMPORT")
    run = partial(run_plainly, transactor.db.connection, statement, values)
    if is_import:
        result = run_import(transactor, statement, values)
    elif statement.command == "ATTACH" and _ACCESS_MODES.isdisjoint(statement.words):
        path = next((token.value for token in statement.tokens if token.kind is TokenKind.STRING), "")
        result = attach_recovering(transactor.db.connection, path, run)
    else:
        result = run()
    if statement.command != "PREPARE":
        key = targets[0].name.key[0]
        is_loaded = targets[0].verb in (Verb.INSERT, Verb.REPLACE)
        loader.sync_databases(transactor, reload=key if is_loaded else None)
    return result


def _record_change(unit: Unit, statement: Statement, target: Written) -> None:
    """Record which names the statement redefines and which tables it touches, so that caches expire."""
    names = [target.name.name, *filter(None, [target.write.new_name])]
    if target.name.key[0] == TEMP_DATABASE:
        unit.db.temporary_names.update(map(fold, names))
        if target.write.kind is Kind.MACRO and unit.query(_BUILT_IN, target.name.key[2]):
            unit.db.hidden_functions.add(target.name.key[2])
        if target.verb is Verb.TRIGGER:
            unit.store.features.note(statement, target.write, target.name)
        unit.db.forget_schema()
        return
    unit.store.features.note(statement, target.write, target.name)
    if target.verb is Verb.INDEX:
        unit.footprint.indexed.add(target.name)
    is_wide = target.write.kind in (Kind.SCHEMA, Kind.TYPE) and target.verb is not Verb.CREATE
    unit.redefine([ANY_NAME] if is_wide else filter(None, [*names, target.name.schema if not names[0] else ""]))
    if target.is_relation and target.verb not in (Verb.INDEX, Verb.COMMENT, Verb.TRIGGER):
        unit.write_in(target.name.database)
        unit.touch([target.name.sibling(name) for name in names])
        unit.assume_unchanged(target.name)


def _altered_entries(unit: Unit, statement: Statement, target: Written) -> list[Name]:
    """Return the tables whose catalog entries the statement changes. A foreign key is in both its tables' entries."""
    name, verb = target.name, target.verb
    if name.key[0] == TEMP_DATABASE or verb in (Verb.INDEX, Verb.TRIGGER):
        return []
    if target.write.kind is not Kind.TABLE:
        is_cascading = verb in (Verb.DROP, Verb.REPLACE) and "cascade" in statement.words and not target.is_relation
        return [name if target.write.kind is Kind.SCHEMA else Name(name.database, "", "")] if is_cascading else []
    parents = [name.sibling(word) for word in statement.words] if "references" in statement.words else []
    if verb is Verb.CREATE:
        return [each for each in parents if each != name]
    return [name, *parents, *(referenced_tables(unit, name) if verb in _REMOVALS else ())]


@contextmanager
def _around_ddl(running: Running, unit: Unit, statement: Statement, target: Written) -> Iterator[None]:
    """Do what the target's views, log and indexes need before and after DuckDB runs the statement."""
    name, verb = target.name, target.verb
    if target.write.kind is Kind.SCHEMA:
        if verb in (Verb.DROP, Verb.REPLACE) and "cascade" in statement.words:
            _empty_schema(running, unit, name)
        yield
        if name.key[1] == DEFAULT_SCHEMA:
            note_public_schema(unit, name.database)
    elif target.write.kind is not Kind.TABLE:
        if target.write.kind is Kind.VIEW and verb is Verb.DROP:
            forget_partitioning(unit, name)
        yield
    elif verb in (Verb.INDEX, Verb.COMMENT) and (view := unit.structure.view_at.get(name)):
        with _claimed(unit, view):
            yield
    elif verb is Verb.ALTER and name in unit.structure.log_at:
        with _altering(unit, statement, name):
            yield
    else:
        if verb in _REMOVALS:
            end_log(unit, name, _REMOVALS[verb])
        with ExitStack() as stack:
            if verb is Verb.RENAME and target.write.new_name and relation_kind(unit.connection, name) == "table":
                renamed = name.sibling(target.write.new_name)
                indexes = indexes_on(unit, name)
                stack.enter_context(indexes_moved(unit, name, renamed))
                unit.alter([] if is_temporary(name) else [name])
                if needs_copy_to_rename(unit, name, renamed) or (
                    indexes and needs_remaking_to_index(unit, name, is_unique=any(each.is_unique for each in indexes))
                ):
                    remake(unit, TableDefinition.read(unit, name))
            yield


@contextmanager
def _keeping_comments(unit: Unit, statement: Statement, target: Written) -> Iterator[None]:
    """Give a plain view that is replaced its comment, and those of the columns that remain."""
    name = target.name
    is_replaced = statement.command == "CREATE VIEW" and target.verb is Verb.REPLACE
    if not (is_replaced and relation_kind(unit.connection, name) == "view"):
        yield
        return
    comment, comments = comment_of(unit.db, name), column_comments(unit.db, name)
    yield
    if comment is not None:
        unit.write(f"COMMENT ON VIEW {name.sql} IS {quote_text(comment)}")
    for text in kept_comments(name, comments, table_columns(unit.connection, name)) if comments else ():
        unit.write(text)


def _after_cascade(unit: Unit, dropped: Written) -> None:
    """Repair capture after a sequence, type or macro was dropped with the tables and triggers that use it."""
    if dropped.is_relation or dropped.name.key[0] == TEMP_DATABASE:
        return
    database = unit.structure.database_of(dropped.name)
    unit.redefine([ANY_NAME])
    unit.footprint.whole_databases.add(dropped.name.key[0])
    if database.has_metadata:
        restore_capture(unit, database, "was dropped")


def _mention_inactive(transactor: Transactor, unit: Unit, dropped: set[Name]) -> None:
    """Tell the client which views read what was dropped. A schema is a name whose last part is empty."""
    structure = unit.structure
    readers = [
        view
        for view in structure.views.values()
        if any(name in dropped or name.sibling("") in dropped for name in view.source_names)
    ]
    if readers:
        views = structure.graph.in_order(
            {*readers, *(each for view in readers for each in structure.graph.downstream(view))}
        )
        listed = ", ".join(shown(transactor, view.name) for view in views)
        unit.notices.append(
            Notice(f"these materialized views depend on it, and keep their rows but go inactive: {listed}")
        )


def _empty_schema(running: Running, unit: Unit, schema: Name) -> None:
    def is_inside(name: Name) -> bool:
        return name.key[:2] == schema.key[:2]

    for view in [view for view in unit.structure.views.values() if is_inside(view.name)]:
        drop_view(running, unit, view)
    for table in [table for table in unit.structure.log_at if is_inside(table)]:
        end_log(unit, table, _REMOVALS[Verb.DROP])


@contextmanager
def _claimed(unit: Unit, view: View) -> Iterator[None]:
    """Claim a view while it is indexed or commented on, since a full refresh under way would lose the change."""
    state = metadata.claim(unit, view)
    yield
    comment = comment_of(unit.db, view.name)
    if comment != view.definition.comment:
        metadata.save_view(unit, replace(view, definition=replace(view.definition, comment=comment)), state)


@contextmanager
def _altering(unit: Unit, statement: Statement, table: Name) -> Iterator[None]:
    """Run an ALTER TABLE with the table's triggers off, and stop logging the columns that it changes."""
    before = set(table_columns(unit.connection, table))
    fence(unit, [table])
    with without_triggers(unit, table):
        yield
        after = set(table_columns(unit.connection, table))
        altered = {fold(column.name) for column in before - after}
        # TYPE ... USING can rewrite a column, and with it the generated ones, and leave their types as they were.
        if "using" in statement.words and (rewritten := {each.name for each in altered_columns(statement.tokens)}):
            generated = entries_on(unit.connection, table, "duckdb_columns", "column_name, is_generated")
            altered |= {*rewritten, *(fold(name) for name, is_generated in generated if is_generated)}
        if altered:
            removal = "was dropped" if len(after) < len(before) else "was renamed"
            note_alteration(unit, unit.structure.log_at[table], altered, removal)
