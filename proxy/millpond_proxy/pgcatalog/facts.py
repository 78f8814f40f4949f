"""Supplies the rows and values that the SQL files cannot get from DuckDB. sql/facts.sql declares the columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from typing import Any
from zlib import crc32

import duckdb

from millpond_dialect.names import Parts
from millpond_dialect.pipeline.dumps import dumped_expression, dumped_query, storage_parameter, type_note
from millpond_dialect.pipeline.nodes import Dumped
from millpond_dialect.pipeline.originals import originals_of
from millpond_dialect.pipeline.render import render_create_source
from millpond_dialect.pipeline.view_notes import VIEW_NOTE
from millpond_dialect.postgres.constraints import ConstraintKind
from millpond_dialect.postgres.declared import MARKED_DEFAULT, ROUNDED_DEFAULT
from millpond_dialect.postgres.grants import PUBLIC
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.api import SEQUENCE_NOTE, SERVER_USER, Name, Role, Session, View
from millpond_engine.codecs.table import wire_type
from millpond_proxy.pgcatalog.definitions import physical
from millpond_proxy.pgcatalog.lock_rows import lock_rows
from millpond_proxy.pgcatalog.relations import RELATIONS
from millpond_proxy.pgcatalog.types import TYPE_FUNCTIONS, TYPES, function_stem
from millpond_proxy.pgcatalog.view_queries import Relation, ViewQueries
from millpond_proxy.settings.definitions import DEFINITIONS, SERVER_VERSION
from millpond_proxy.settings.store import SessionSettings

Rows = Iterable[Sequence[Any]]

_JSON_OIDS = (TYPES["json"].oid, TYPES["json"].array_oid)
_SERVER_START = datetime.now(UTC)
_VERSION = f"PostgreSQL {SERVER_VERSION} (Millpond, on DuckDB {duckdb.__version__})"
# DuckDB takes these for names, but a client that reads our SQL may not.


class Facts:
    """Has a method for each such definition, named as the definition without its underscore."""

    def __init__(self, session: Session, settings: SessionSettings, secret: str) -> None:
        self._session = session
        self._settings = settings
        self._secret = secret

    def rows(self, name: str) -> Rows:
        reader: Callable[[], Rows] = getattr(self, name[1:])
        return reader()

    def expression(self, name: str) -> str:
        writer: Callable[[], str] = getattr(self, name[1:])
        return writer()

    def login(self) -> str:
        """Return a struct of what is the same in all of a user's sessions."""
        return _struct(
            version=quote_text(_VERSION),
            server_start=quote_text(str(_SERVER_START)),
            user_name=quote_text(self._session.user),
            role_name=quote_text(self._session.role),
            owner_name=quote_text(self._owner),
        )

    def session(self) -> str:
        """Return a struct of what differs from one session to another."""
        activity = self._session.activity
        return _struct(
            pid=self._session.pid,
            client_address=quote_text(activity.client_address),
            client_port=activity.client_port or "NULL",
            secret=quote_text(self._secret),
        )

    def sequence_note(self) -> str:
        return quote_text(SEQUENCE_NOTE)

    def view_note(self) -> str:
        return quote_text(VIEW_NOTE.pattern)

    def marked_default(self) -> str:
        return quote_text(MARKED_DEFAULT.pattern)

    def rounded_default(self) -> str:
        return quote_text(ROUNDED_DEFAULT.pattern)

    def system_relations(self) -> Rows:
        return ((each.oid, each.schema, each.name, each.kind, len(each.attributes)) for each in RELATIONS.values())

    def system_columns(self) -> Rows:
        for relation in RELATIONS.values():
            for position, attribute in enumerate(relation.attributes, 1):
                yield relation.oid, attribute.name, position, TYPES[attribute.type].oid, attribute.is_required

    def system_types(self) -> Rows:
        for name, each in TYPES.items():
            links = each.array_oid, each.element_oid
            yield each.oid, name, each.sql_name, each.length, each.category, *links, function_stem(name)

    def type_functions(self) -> Rows:
        return ((oid, name) for name, oid in TYPE_FUNCTIONS.items())

    def materialized_views(self) -> Rows:
        database, catalog = fold(self.database), self._session.catalog
        usual_zone = self._settings.server_time_zone
        for view in self._session.views():
            if fold(view.name.database) == database:
                is_populated = catalog.states[view.key].is_materialized
                depends_on = tuple(_relative(name, database) for name in view.depends_on)
                parameter = storage_parameter(
                    replace(view.definition, depends_on=depends_on), self._dumped(view), usual_zone
                )
                query, comment = view.definition.query, view.definition.comment
                if not self._session.may_read(view.name):
                    query = parameter = ""
                yield view.name.schema, view.name.name, query, comment, is_populated, parameter

    def view_queries(self) -> Rows:
        database = fold(self.database)

        def schemas(path: Iterable[tuple[str, str]]) -> list[str]:
            return [schema for each, schema in path if fold(each) == database] + ["main"]

        views = [view for view in self._session.views() if view.name.key[0] == database]
        relations = [Relation(*row) for row in self._session.query(f"FROM {physical('_named_relations')}")]
        queries = ViewQueries(database, relations, schemas([*self._session.search_path, self._session.home]))
        paths = {view.name.key[1:]: schemas(view.context.search_path) for view in views}
        dumped = {view.name.key[1:]: self._dumped(view) for view in views}
        for key, oid, query, sources in queries.rows(paths):
            is_noted = key not in dumped and self.is_dumping()
            note = self._session.dialects.view_note(Name(self.database, *key)) if is_noted else None
            yield oid, query, dumped_query(query, dumped.get(key) or note), sources

    def _dumped(self, view: View) -> Dumped:
        is_paused = self._session.catalog.states[view.key].is_paused
        originals = originals_of(view.definition) if self._session.may_read(view.name) else {}
        path = view.context.search_path if originals else ()
        schemas = tuple(schema for database, schema in path if fold(database) == view.key[0])
        return Dumped(view.context.time_zone, dict(view.context.settings), is_paused, originals, schemas)

    def source_tables(self) -> Rows:
        """Say which source fills each table, so that a dump, which has only the rows, still names it."""
        structure, database = self._session.catalog.structure, fold(self.database)
        for source in structure.sources.values():
            for table in source.table_names if source.key[0] == database else ():
                name = (source.name,) if table.key[:2] in structure.source_at else (table.schema, table.name)
                yield (
                    table.schema,
                    table.name,
                    f"Loaded by {render_create_source(quote_name(*name), source.definition)}",
                )

    def constraint_names(self) -> Rows:
        """Name each of DuckDB's constraints, since DuckDB discards the names that they are given."""
        listed = f"SELECT relation, schema, table_name, position, kind, names FROM {physical('_stored_constraints')}"
        rows, database = self._session.query(f"{listed} ORDER BY 1 ASC, 4 ASC"), self.database
        for (relation, schema, name), group in groupby(rows, lambda row: row[:3]):
            table, own = Name(database, schema, name), list(group)
            record = replace(self._session.catalog.structure.constraints_of(table), table=table)
            names = record.name_each([(ConstraintKind(kind), columns) for *_, kind, columns in own])
            yield from ((relation, row[3], name) for row, name in zip(own, names, strict=True))

    def always_generated(self) -> Rows:
        for table, record in self._session.catalog.structure.constraints.items():
            if table.key[0] == fold(self.database):
                yield from ((*table.key[1:], column) for column in record.always_generated)

    def server_keys(self) -> Rows:
        @cache
        def columns_of(table: Name) -> list[str]:
            return list(map(fold, self._session.column_names(f"FROM {table.sql}")))

        def described(table: Name, columns: Sequence[str]) -> tuple[Any, ...]:
            return columns, [columns_of(table).index(fold(column)) + 1 for column in columns]

        database = fold(self.database)
        for table, record in self._session.catalog.structure.constraints.items():
            for key in record.foreign_keys if table.key[0] == database else ():
                parent, options = key.parent, key.options
                yield (
                    *(table.schema, table.name, key.name, *described(table, key.columns)),
                    *(parent.schema, parent.name, *described(parent, key.parent_columns)),
                    *(options.on_update, options.on_delete, options.is_match_full),
                    *(options.is_deferrable, options.is_deferred, options.sql),
                )

    def wire_types(self) -> Rows:
        """Map each DuckDB type that a column has to the PostgreSQL type in which its values are sent."""
        for (spelling,) in self._session.query(f"SELECT DISTINCT data_type FROM {physical('_stored_columns')}"):
            sent = wire_type(self._session.parse_type(spelling))
            yield spelling, sent.oid, self._note_key(spelling) or sent.modifier

    def is_dumping(self) -> bool:
        """Return whether the search path is empty, which asks for definitions that mean the same in any session."""
        return self._settings.get("search_path") == ""

    def type_notes(self) -> Rows:
        query = "SELECT DISTINCT data_type FROM system.main.duckdb_columns() WHERE database_name = current_database()"
        for (spelling,) in self._session.query(query) if self.is_dumping() else ():
            if key := self._note_key(spelling):
                yield key, type_note(spelling)

    def _note_key(self, spelling: str) -> int | None:
        """Return the type modifier by which `format_type` finds the real type of a column that is dumped as json."""
        if not self.is_dumping() or spelling in ("JSON", "JSON[]"):
            return None
        is_sent_as_json = wire_type(self._session.parse_type(spelling)).oid in _JSON_OIDS
        return crc32(spelling.encode()) // 2 - 2**31 if is_sent_as_json else None

    def dumped_expressions(self) -> Rows:
        listed = self._session.query(f"FROM {physical('_expressions')}") if self.is_dumping() else []
        return ((text, dumped_expression(text)) for (text,) in listed)

    def jsonb_view_columns(self) -> Rows:
        with_json = f"SELECT relation FROM {physical('_stored_columns')} WHERE starts_with(data_type, 'JSON')"
        views = f"FROM {physical('_relations')} WHERE kind IN ('v', 'm') AND oid IN ({with_json})"
        for oid, schema, name in self._session.query(f"SELECT oid, schema, name {views}"):
            view = Name("temp", "main", name) if schema == "pg_temp_1" else Name(self.database, schema, name)
            yield from ((oid, position + 1) for position in self._session.dialects.jsonb_columns(view))

    def sizes(self) -> Rows:
        database = self.database
        [(block_size,)] = self._session.query(
            f"SELECT block_size FROM pragma_database_size() WHERE database_name = {quote_text(database)}"
        ) or [(0,)]
        tables = f"FROM {physical('_relations')} WHERE kind IN ('r', 'm') AND row_count > 0 AND namespace <> 13001"
        for oid, schema, name in self._session.query(f"SELECT oid, schema, name {tables}") if block_size else ():
            [(blocks,)] = self._session.query(
                "SELECT count(DISTINCT block) FROM (SELECT unnest([block_id] || additional_block_ids) AS block"
                f" FROM pragma_storage_info({quote_text(quote_name(database, schema, name))})) WHERE block >= 0"
            )
            yield oid, blocks * block_size

    def users(self) -> Rows:
        """Return each user and its role. A grantee who is no longer a user has none."""
        session = self._session
        grantees = dict.fromkeys(grantee for _, _, grantee, _ in self.grants() if grantee != PUBLIC)
        return (grantees | {self._owner: Role.READ_WRITE, **session.users, session.user: session.role}).items()

    def grants(self) -> Rows:
        """Return each privilege with the folded names of its table. Default privileges have an empty one."""
        database, grants = fold(self.database), self._session.catalog.structure.grants
        return ((*name.key[1:], *entry) for name, acl in grants.items() if name.key[0] == database for entry in acl)

    @property
    def _owner(self) -> str:
        """The user who is shown as owning everything."""
        session = self._session
        writers = (name for name, role in session.users.items() if role is Role.READ_WRITE)
        return session.user if session.role is Role.READ_WRITE else min(writers, default=f"{SERVER_USER} server")

    def settings(self) -> Rows:
        return self._settings.rows()

    def shown_settings(self) -> Rows:
        return ((key, self._settings.get(key)) for key in {*DEFINITIONS, *self._settings.chosen.current})

    def locks(self) -> Rows:
        return lock_rows(self._session)

    def sessions(self) -> Iterator[Sequence[Any]]:
        viewer = self._session
        for each in viewer.all_sessions():
            now = each.activity
            is_hidden = viewer.role is not Role.READ_WRITE and each.user != viewer.user
            client = now.application_name, now.client_address, now.client_port
            times = now.backend_start, now.xact_start, now.query_start, now.state_change
            query = "<insufficient privilege>" if is_hidden else now.query
            yield each.pid, each.home[0], each.user, *client, *times, now.state, query, now.backend_type

    @property
    def database(self) -> str:
        """The current database, which is the only one that the catalog describes."""
        return self._session.search_path[0][0]


def _relative(name: Name, database: str) -> Parts:
    """Return a name without its database, if that is the given one."""
    return (name.schema, name.name) if name.key[0] == database else (name.database, name.schema, name.name)


def _struct(**fields: object) -> str:
    return "{" + ", ".join(f"'{name}': {value}" for name, value in fields.items()) + "}"
