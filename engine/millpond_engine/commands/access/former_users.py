"""Revoking the grants of users who have been removed, so that a new user of the same name starts with none."""

import logging
from collections.abc import Collection
from functools import partial

import duckdb

from millpond_dialect.errors import SqlError
from millpond_dialect.postgres.grants import PUBLIC, Privilege
from millpond_dialect.quoting import quote_name
from millpond_engine.model.names import Name
from millpond_engine.model.privileges import Acl
from millpond_engine.store.catalog.grants import set_acl
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactors

logger = logging.getLogger(__name__)


def revoke_from_others(transactors: Transactors, users: Collection[str]) -> None:
    """Revoke every grant to anybody but these users and PUBLIC, and log the statements that would give it back."""
    structure, known = transactors.store.catalog.structure, {*users, PUBLIC}
    for database in {name.key[0] for name, acl in structure.grants.items() if _to_others(acl, known)}:
        try:
            with transactors.worker("privileges") as transactor:
                revoked = transactor.atomically(partial(_revoke, database, known))
        except (SqlError, duckdb.Error) as error:
            logger.error("the grants to former users remain in %s: %s", database, error)
        else:
            logger.warning("revoked these grants to former users in %s:\n%s", database, "\n".join(revoked))


def _to_others(acl: Acl, known: Collection[str]) -> Acl:
    return frozenset(entry for entry in acl if entry[0] not in known)


def _revoke(database: str, known: Collection[str], unit: Unit) -> list[str]:
    revoked: list[str] = []
    for name, acl in list(unit.structure.grants.items()):
        if name.key[0] == database and (entries := _to_others(acl, known)):
            set_acl(unit, name, acl - entries)
            revoked += (_grant(name, *entry) for entry in sorted(entries))
    return revoked


def _grant(name: Name, grantee: str, privilege: Privilege) -> str:
    if name.name:
        return f"GRANT {privilege} ON {name.sql} TO {quote_name(grantee)};"
    schema = f" IN SCHEMA {quote_name(name.database, name.schema)}" if name.schema else ""
    return f"ALTER DEFAULT PRIVILEGES{schema} GRANT {privilege} ON TABLES TO {quote_name(grantee)};"
