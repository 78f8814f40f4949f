"""Keeping grants in step with ordinary DDL."""

from collections.abc import Iterator
from contextlib import contextmanager

from millpond_dialect.classifying.statement import Kind, Statement, Verb
from millpond_engine.duck.resolution import is_temporary, relation_kind
from millpond_engine.store.catalog.grants import drop_grants, grant_defaults, move_grants, secure_if_granted
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.written import Written


@contextmanager
def keeping_grants(unit: Unit, statement: Statement, target: Written) -> Iterator[None]:
    """Update the target's grants once the statement has run. A table or view that is replaced keeps them."""
    name, verb = target.name, target.verb
    has_grants = unit.structure.grants and not is_temporary(name) and statement.command != "PREPARE"
    is_relation = has_grants and target.is_relation
    existed = is_relation and relation_kind(unit.connection, name) != "none"
    yield
    if is_relation and verb in (Verb.CREATE, Verb.REPLACE):
        if not existed:
            grant_defaults(unit, name)
        secure_if_granted(unit, name)
    elif existed and verb is Verb.RENAME and target.write.new_name:
        move_grants(unit, name, name.sibling(target.write.new_name))
    elif (existed and verb is Verb.DROP) or (
        has_grants and target.write.kind is Kind.SCHEMA and verb in (Verb.DROP, Verb.REPLACE)
    ):
        drop_grants(unit, name)
