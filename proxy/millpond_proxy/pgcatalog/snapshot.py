"""Makes the temporary objects that a statement needs, and keeps them up to date."""

import json
import time
from collections.abc import Hashable, Iterable

from duckdb import _seam

from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.session import Session
from millpond_proxy.pgcatalog.definitions import COMPUTED, DEFINITIONS, Fact, Function, Query, linked, physical
from millpond_proxy.pgcatalog.facts import Facts
from millpond_proxy.pgcatalog.relations import RELATIONS, Attribute
from millpond_proxy.pgcatalog.types import storage, zero

# Row counts and sizes change without DDL.
_MAX_AGE_SECONDS = 30


class Snapshot:
    def __init__(self, session: Session, facts: Facts) -> None:
        self._session = session
        self._facts = facts
        self._fresh: set[str] = set()
        self._version: Hashable = None
        self._expiry = 0.0

    @property
    def version(self) -> Hashable:
        return self._session.schema_version, self._session.configuration.context.search_path

    @property
    def database(self) -> str:
        return self._facts.database

    def provide(self, names: Iterable[str]) -> None:
        version = self.version
        if version != self._version or time.monotonic() > self._expiry:
            self._version, self._expiry = version, time.monotonic() + _MAX_AGE_SECONDS
            self._fresh.clear()
        seen: set[str] = set()
        for name in names:
            self._provide(name, seen)

    def _provide(self, name: str, seen: set[str]) -> None:
        if name in seen:
            return
        seen.add(name)
        definition = DEFINITIONS.get(name)
        for needed in _needs(definition):
            self._provide(needed, seen)
        exists = physical(name) in self._session.provided
        is_current = name in self._fresh or not _holds_rows(definition)
        if exists and is_current and not (isinstance(definition, Fact) and definition.is_live):
            return
        self._session.require_not_cancelled()
        self._session.connection.execute(f"CREATE OR REPLACE TEMP {self._creation(name)}").fetchall()
        self._session.provided.add(physical(name))
        self._fresh.add(name)

    def _creation(self, name: str) -> str:
        match DEFINITIONS.get(name):
            case Function(parameters=parameters, body=body):
                listed = (f"{each.name} := {each.default}" if each.default else each.name for each in parameters)
                return f"MACRO {physical(name)}({', '.join(listed)}) AS {linked(body)[0]}"
            case Fact(attributes=attributes):
                return f"TABLE {physical(name)} AS {_rows_query(attributes, self._facts.rows(name))}"
            case Query(is_live=is_live, body=body):
                return f"{'VIEW' if is_live else 'TABLE'} {physical(name)} AS {self._shaped(name, linked(body)[0])}"
            case _ if name in COMPUTED:
                return f"MACRO {physical(name)}() AS {self._facts.expression(name)}"
            case _:
                return f"TABLE {physical(name)} AS {self._shaped(name, 'SELECT 1 WHERE false')}"

    def _shaped(self, name: str, query: str) -> str:
        """With exactly PostgreSQL's columns, if it is one of PostgreSQL's relations."""
        if name not in RELATIONS:
            return query
        given = _seam.bind(self._session.connection, query).names
        columns = (_column(attribute, attribute.name in given) for attribute in RELATIONS[name].attributes)
        return f"SELECT {', '.join(columns)} FROM ({query})"


def _needs(definition: Function | Query | Fact | None) -> Iterable[str]:
    if isinstance(definition, Fact):
        return [definition.using] if definition.using else []
    return linked(definition.body)[1] if definition else []


def _holds_rows(definition: Function | Query | Fact | None) -> bool:
    return isinstance(definition, Fact | Query) and not definition.is_live


def _column(attribute: Attribute, is_given: bool) -> str:
    name = quote_name(attribute.name)
    value = name if is_given else zero(attribute.type) if attribute.is_required else "NULL"
    return f"CAST({value} AS {storage(attribute.type)}) AS {name}"


def _rows_query(attributes: tuple[Attribute, ...], rows: Iterable[Iterable[object]]) -> str:
    """One JSON constant for each column is much quicker to plan than VALUES."""
    columns = list(zip(*rows, strict=True)) or [()] * len(attributes)
    selected = (
        f"unnest(CAST({quote_text(json.dumps(values, default=str))}::JSON AS {storage(attribute.type)}[]))"
        f" AS {linked(attribute.name)[0]}"
        for attribute, values in zip(attributes, columns, strict=True)
    )
    return f"SELECT {', '.join(selected)}"
