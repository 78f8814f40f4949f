"""Running GRANT, REVOKE and ALTER DEFAULT PRIVILEGES."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.postgres.grants import PUBLIC, Grant, Scope, parse_grant
from millpond_dialect.quoting import fold
from millpond_engine.duck.resolution import SYSTEM, existing_schemas, is_temporary
from millpond_engine.duck.results import Notice, Result
from millpond_engine.model.names import RESERVED_PREFIX, RESERVED_SCHEMAS, Name
from millpond_engine.refresh.binding.functions import ServerFunctions
from millpond_engine.store.catalog.grants import acl_of, secure_if_granted, set_acl
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

_RELATIONS = """
SELECT table_name FROM system.main.duckdb_tables() WHERE database_name = $1 AND schema_name = $2
UNION ALL
SELECT view_name FROM system.main.duckdb_views() WHERE database_name = $1 AND schema_name = $2 AND NOT internal
"""


def run_grant(functions: ServerFunctions, transactor: Transactor, statement: Statement) -> Result:
    transactor.atomically(partial(_apply, functions, transactor, parse_grant(statement, transactor.user)))
    return Result()


def _apply(functions: ServerFunctions, transactor: Transactor, grant: Grant, unit: Unit) -> None:
    _require_users(unit, grant)
    entries = frozenset(product(grant.grantees, grant.privileges))
    names = list(_subjects(transactor, unit, grant))
    for name in names:
        _require_grantable(unit, name)
    for name in names:
        acl = acl_of(unit, name)
        set_acl(unit, name, acl - entries if grant.is_revoke else acl | entries)
        if name.name and not grant.is_revoke:
            reading = classify(f"FROM {name.sql}")
            functions.provide_functions(transactor, reading, reading, executing=False)
            secure_if_granted(unit, name)
    if grant.creators:
        unit.notices.append(Notice("default privileges apply to new tables and views whoever creates them"))


def _require_users(unit: Unit, grant: Grant) -> None:
    """Refuse a name that is no user's. With no users any name is one, and a former user's grants can be revoked."""
    known = {*unit.store.users, PUBLIC}
    if grant.is_revoke:
        known.update(grantee for acl in unit.structure.grants.values() for grantee, _ in acl)
    for user in (*grant.grantees, *grant.creators) if unit.store.users else ():
        if user not in known:
            hint = "Add the user to the configuration file, and send the server SIGHUP."
            raise SqlError(State.UNDEFINED_OBJECT, f'role "{user}" does not exist', hint=hint)


def _subjects(transactor: Transactor, unit: Unit, grant: Grant) -> Iterator[Name]:
    """Yield the names whose access control lists the statement changes, after checking that its objects exist."""
    if not grant.names:
        yield Name(transactor.db.settings.search_path.database, "", "")
    for parts in grant.names:
        if grant.scope is Scope.TABLES:
            yield transactor.require_relation(parts)
        elif grant.scope is Scope.DATABASES:
            if fold(".".join(parts)) not in unit.structure.databases:
                raise SqlError(State.INVALID_CATALOG_NAME, f'database "{".".join(parts)}" does not exist')
        else:
            schema = _schema(transactor, parts)
            if grant.scope is Scope.FUTURE_TABLES:
                yield schema
            elif grant.scope is Scope.TABLES_IN_SCHEMAS:
                rows = unit.query(_RELATIONS, schema.database, schema.schema)
                yield from (schema.sibling(name) for (name,) in rows if not fold(name).startswith(RESERVED_PREFIX))


def _schema(transactor: Transactor, parts: Parts) -> Name:
    qualified = parts if len(parts) > 1 else (transactor.db.settings.search_path.database, *parts)
    if schema := existing_schemas(transactor.db.connection).get(tuple(map(fold, qualified))):
        return Name(*schema, "")
    raise SqlError(State.INVALID_SCHEMA_NAME, f'schema "{".".join(parts)}" does not exist')


def _require_grantable(unit: Unit, name: Name) -> None:
    database, hint = unit.structure.databases.get(name.key[0]), "Grant SELECT on a view of it."
    if name.key[1] in RESERVED_SCHEMAS or name.key[2].startswith(RESERVED_PREFIX) or name.key[0] == SYSTEM:
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f"permission denied: '{name}' is kept by the server", hint=hint)
    if is_temporary(name):
        raise SqlError(State.FEATURE_NOT_SUPPORTED, "Temporary objects have no privileges: no other session sees them")
    if database is None or not database.is_duckdbs or database.is_read_only:
        message = f"Grants are stored with their database, and '{name.database}' cannot store them"
        raise SqlError(State.FEATURE_NOT_SUPPORTED, message, hint=hint)
