"""Storing grants, and keeping them with their tables when those are made, renamed and dropped.

Each access control list is an enum type in its database's schema `main`, with a label for each entry. A shared table
would have to be made by the first GRANT, and transactions that began before that one ended could not grant at all.
"""

import json
from dataclasses import replace

import duckdb

from millpond_dialect.postgres.grants import Privilege
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.duck import seam
from millpond_engine.model.catalog import Edits
from millpond_engine.model.names import RESERVED_PREFIX, Name
from millpond_engine.model.privileges import Acl
from millpond_engine.query.analysis.views import view_if_any
from millpond_engine.store.catalog.plain_views import replace_view
from millpond_engine.store.transactions.unit import Unit

_PREFIX = f"{RESERVED_PREFIX}_grants_"
_STORED = """
SELECT type_name, labels FROM system.main.duckdb_types()
WHERE database_name = $1 AND schema_name = 'main' AND starts_with(type_name, $2)
"""
_NONE: Acl = frozenset()


def read_grants(unit: Unit, database: str) -> Edits:
    edits = Edits()
    for type_name, labels in unit.query(_STORED, database, _PREFIX):
        entries = (label.split(" ", 1) for label in labels)
        name = Name(database, *json.loads(type_name.removeprefix(_PREFIX)))
        edits.grants[name] = frozenset((grantee, Privilege(privilege)) for privilege, grantee in entries)
    return edits


def acl_of(unit: Unit, name: Name) -> Acl:
    return unit.structure.grants.get(name, _NONE)


def set_acl(unit: Unit, name: Name, acl: Acl) -> None:
    """Replace a list. The commit fails if another transaction has changed it meanwhile."""
    unit.assume_grants_unchanged(name)
    if acl == acl_of(unit, name):
        return
    unit.write_in(name.database)
    unit.edit(Edits(grants={name: acl or None}))
    unit.change_schema()
    stored = quote_name(name.database, "main", _PREFIX + json.dumps(name.key[1:]))
    labels = ", ".join(quote_text(f"{privilege} {grantee}") for grantee, privilege in sorted(acl))
    unit.write(f"CREATE OR REPLACE TYPE {stored} AS ENUM ({labels})" if acl else f"DROP TYPE {stored}")


def secure_if_granted(unit: Unit, name: Name) -> None:
    """Make a plain view SECURE if anybody has been granted SELECT on it.

    DuckDB may test a reader's condition on the rows that any other view leaves out, and quote them in an error.
    """
    is_granted = any(privilege is Privilege.SELECT for _, privilege in acl_of(unit, name))
    view = view_if_any(unit.connection, name) if is_granted and name not in unit.structure.view_at else None
    if view is None or view.is_secure:
        return
    unit.write_in(name.database)
    unit.redefine([name.name])
    unit.writes += 1
    replace_view(unit.db, replace(view, is_secure=True), view.stored, binds=_can_be_read(unit, name))


def _can_be_read(unit: Unit, view: Name) -> bool:
    """Return False if one of a view's inputs is missing, or is out of this session's search path."""
    try:
        seam.bind(unit.connection, f"FROM {view.sql}")
    except duckdb.Error:
        return False
    return True


def grant_defaults(unit: Unit, table: Name) -> None:
    """Give a new table or view the default privileges of its schema and its database, and no others."""
    set_acl(unit, table, acl_of(unit, table.sibling("")) | acl_of(unit, Name(table.database, "", "")))


def move_grants(unit: Unit, table: Name, renamed: Name) -> None:
    acl = acl_of(unit, table)
    if renamed != table:
        set_acl(unit, table, _NONE)
        set_acl(unit, renamed, acl)


def exchange_grants(unit: Unit, one: Name, other: Name) -> None:
    ones, others = acl_of(unit, one), acl_of(unit, other)
    set_acl(unit, one, others)
    set_acl(unit, other, ones)


def drop_grants(unit: Unit, dropped: Name) -> None:
    """Forget the grants on a table, or on everything in a schema if the name's last part is empty."""
    inside = [] if dropped.name else [name for name in unit.structure.grants if name.sibling("") == dropped]
    for name in (dropped, *inside):
        set_acl(unit, name, _NONE)
