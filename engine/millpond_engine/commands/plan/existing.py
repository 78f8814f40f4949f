"""The objects that the server has, in the terms in which they are compared with declarations."""

from dataclasses import dataclass
from functools import cached_property

from millpond_dialect.pipeline.render import render_create, render_create_source
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.plan.declarations import Kind
from millpond_engine.duck.resolution import existing_schemas, relation_kind
from millpond_engine.model.catalog import Structure
from millpond_engine.model.names import Name
from millpond_engine.model.sources import AnySource
from millpond_engine.store.transactions.unit import Unit

_PLAIN_VIEWS = """
SELECT database_name, schema_name, view_name, system.main.regexp_replace(sql, '^CREATE SECURE ', 'CREATE ')
FROM system.main.duckdb_views() WHERE NOT internal AND NOT temporary
"""
_MACROS = """
SELECT database_name, schema_name, function_name, string_agg(text, ', ' ORDER BY text) FROM (
    SELECT *, concat('(', array_to_string(parameters, ', '), ') AS ', if(function_type = 'macro', '', 'TABLE '),
        macro_definition) AS text
    FROM system.main.duckdb_functions() WHERE NOT internal AND macro_definition NOTNULL AND database_name <> 'temp'
) GROUP BY ALL
"""


@dataclass(frozen=True)
class Existing:
    """An object on the server. `stored` is its definition as text, and `id` is 0 for a kind that has no ids."""

    kind: Kind
    name: Name
    stored: str = ""
    id: int = 0


def source_named(structure: Structure, name: Name) -> AnySource | None:
    """Return the source that has this schema, or the source over files that has this table."""
    return structure.file_source_at.get(name) if name.name else structure.source_at.get(name.key[:2])


class Objects:
    """Finds objects as one transaction sees them. It remembers its answers, so a new one is needed after DDL."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit

    def find(self, kind: Kind, name: Name) -> Existing | None:
        structure = self._unit.structure
        match kind:
            case Kind.VIEW if view := structure.view_at.get(name):
                return Existing(kind, name, render_create(quote_name(view.name.name), view.definition), view.id)
            case Kind.SOURCE if source := source_named(structure, name):
                return Existing(kind, name, render_create_source(quote_name(source.name), source.definition), source.id)
            case Kind.PLAIN_VIEW if name in self.plain_views:
                return Existing(kind, name, self.plain_views[name])
            case Kind.MACRO if name in self._macros:
                return Existing(kind, name, f"CREATE MACRO {quote_name(name.name)}{self._macros[name]}")
            case Kind.SCHEMA if name.key[:2] in self._schemas:
                return Existing(kind, name)
            case Kind.TABLE if relation_kind(self._unit.connection, name) == "table" and name not in structure.view_at:
                return Existing(kind, name)
        return None

    @cached_property
    def plain_views(self) -> dict[Name, str]:
        """The CREATE statement of each plain view, without SECURE, which a GRANT may have added."""
        return {Name(*row[:3]): row[3] for row in self._unit.query(_PLAIN_VIEWS)}

    @cached_property
    def _macros(self) -> dict[Name, str]:
        return {Name(*row[:3]): row[3] for row in self._unit.query(_MACROS)}

    @cached_property
    def _schemas(self) -> set[tuple[str, ...]]:
        return set(existing_schemas(self._unit.connection))
