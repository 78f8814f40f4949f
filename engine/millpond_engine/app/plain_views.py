"""Translates plain views again when the types that they read may have changed.

A view that was translated from PostgreSQL's SQL is right only for the types that its sources had then.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.view_notes import NOTE_NAME, ViewNote, checksum
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.app.translators import statement_translator
from millpond_engine.duck import seam
from millpond_engine.duck.errors import translate
from millpond_engine.model.names import TEMP_DATABASE, Name
from millpond_engine.query.analysis.views import PlainView, split_view
from millpond_engine.query.postgres.nodes import parse_query
from millpond_engine.query.postgres.types import Columns
from millpond_engine.query.postgres.views import with_note
from millpond_engine.query.syntax import parser
from millpond_engine.store.catalog.plain_views import replace_view
from millpond_engine.store.transactions.unit import Unit, conflict
from millpond_engine.store.transactor import Transactor

_VIEWS = """
SELECT database_name, schema_name, view_name, sql FROM system.main.duckdb_views()
WHERE NOT internal AND temporary = $1 ORDER BY view_oid
"""
_TRANSLATED_VIEWS = f"""
SELECT database_name, schema_name, view_name, sql FROM system.main.duckdb_views()
WHERE NOT temporary AND list_contains($1, lower(view_name)) AND contains(sql, '{NOTE_NAME}') ORDER BY view_oid
"""


def follow_definitions(transactor: Transactor, unit: Unit, names: Collection[str]) -> None:
    """Bring up to date the views that read, however indirectly, the relations that a transaction has redefined.

    So too the views that it has defined, which were translated before it had its locks.
    """
    defined = sorted(unit.store.functions.routines.intersection(names))
    views = [split_view(Name(*x), sql) for *x, sql in (unit.query(_TRANSLATED_VIEWS, defined) if defined else ())]
    if unit.store.features.may_be_under_translated_view(names):
        _require_all_readers(unit, names)
        views += _readers(_stored_views(transactor, is_temporary=False), names)
    for view in views:
        _update(transactor, view, partial(_record_change, unit, view.name))


def _require_all_readers(unit: Unit, names: Collection[str]) -> None:
    """Raise 40001 if a view of one of these tables was defined after the snapshot, so that it cannot be followed."""
    if unit.commits.last_schema_change <= unit.tick:
        return
    committed = unit.store.plain_views()
    for view in committed.names:
        if unit.commits.named_since([view], unit.tick) and (committed.tables_behind(view) or set()) & set(names):
            raise conflict(f"the view '{view}' was defined")


def follow_in_temporary_views(transactor: Transactor) -> None:
    """Bring a session's temporary views up to date. No other session's DDL can do that."""
    views = _stored_views(transactor, is_temporary=True)
    for view in _readers(views, {name for each in views for name in each.reads}):
        _update(transactor, view, transactor.db.forget_schema)


def _stored_views(transactor: Transactor, *, is_temporary: bool) -> list[PlainView]:
    return [split_view(Name(*parts), sql) for *parts, sql in transactor.db.query(_VIEWS, is_temporary)]


def _readers(views: list[PlainView], names: Iterable[str]) -> list[PlainView]:
    """Return the views that read these names, however indirectly. Each comes after those that it reads."""
    found: dict[Name, PlainView] = {}
    reached = set(names)
    for _ in views:  # Names are compared without their schemas, so they may seem to form a cycle.
        readers = [each for each in views if (each.reads - {each.name.key[2]} if found else each.reads) & reached]
        if not readers:
            break
        for each in readers:
            found.pop(each.name, None)
            found[each.name] = each
        reached = {each.name.key[2] for each in readers}
    return list(found.values())


def _update(transactor: Transactor, view: PlainView, before_change: Callable[[], object]) -> None:
    """Translate a view again, unless it is right as it is or cannot be read anyway."""
    settings = transactor.db.settings
    if (note := view.note) is None:
        return
    path = tuple(dict.fromkeys((view.name.database, schema) for schema in (view.name.schema, *note.schemas)))
    is_temporary = view.name.key[0] == TEMP_DATABASE
    with settings.borrowed(settings.context if is_temporary else replace(settings.context, search_path=path)):
        query = _translation(transactor, view, note)
        if query and checksum(parser.render(parse_query(query))) != note.checksum:
            before_change()
            replace_view(transactor.db, view, with_note(query, note))


def _record_change(unit: Unit, view: Name) -> None:
    if unit.database not in (None, view.key[0]):
        raise SqlError(
            State.FEATURE_NOT_SUPPORTED,
            "cannot change the type of a column that a view in another database uses",
            hint=f"Drop the view {view.sql}, and define it again afterwards.",
        )
    unit.write_in(view.database)
    unit.redefine([view.name])
    unit.touch([view])
    unit.writes += 1


def _translation(transactor: Transactor, view: PlainView, note: ViewNote) -> str | None:
    describe, typed = partial(_describe, transactor), classify(note.text)
    try:
        translator = statement_translator(transactor, typed, describe, note.is_postgres, note.spelled_out)
        describe(query := translator.marked_query(note.text))
    except SqlError as error:
        if error.state[:2] not in ("0A", "22", "42"):
            raise
        try:
            return _failing(view, describe(view.query))
        except SqlError:
            return None
    return query


def _failing(view: PlainView, columns: Columns) -> str:
    """Return a query with these columns that fails when it is read."""
    error = f"error({quote_text(f'SQLSTATE 42804: view {view.name.name} does not fit the types that it now reads')})"
    return (
        "SELECT " + ", ".join(f"CAST(NULL AS {type_}) AS {quote_name(x)}" for x, type_ in columns) + f" WHERE {error}"
    )


def _describe(transactor: Transactor, query: str) -> Columns:
    try:
        signature = seam.bind(transactor.db.connection, query)
    except duckdb.Error as error:
        raise translate(error) from error
    return list(zip(signature.names, map(str, signature.types), strict=True))
