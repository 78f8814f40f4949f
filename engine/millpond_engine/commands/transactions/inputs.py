"""Finding, from a statement's words alone, the tables that it may read."""

from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.dml.nodes import Delete, Insert, Update
from millpond_dialect.quoting import fold
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.model.names import Name
from millpond_engine.query.function_dependencies import TEXT_RUNNERS
from millpond_engine.store.catalog.tables import client_triggers
from millpond_engine.store.commits import ANY_NAME
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import ROW_VERBS

_BEFORE_TABLE = frozenset({"from", "table", "pivot", "unpivot", "pivot_wider", "pivot_longer", "describe", "summarize"})


def names_read(transactor: Transactor, statement: Statement) -> frozenset[str]:
    """Return a set that has the unqualified name of every table that the statement reads, or else `ANY_NAME`."""
    words, store = statement.words, transactor.store
    routines = words & store.functions.routines
    if _fires_triggers(transactor, statement) or not statement.calls.isdisjoint(TEXT_RUNNERS):
        return frozenset([ANY_NAME])
    if is_plain_insert(statement):
        target = fold("".join(statement.writes[0].name[-1:]))
        if words.isdisjoint(_BEFORE_TABLE):
            words = routines
        elif not any(each.names and each.names[-1].folded == target for each in statement.reads):
            words -= {target}
    return words.union(*(_behind(transactor, statement, name) for name in routines))


def _fires_triggers(transactor: Transactor, statement: Statement) -> bool:
    if not transactor.store.features.databases_with_triggers:
        return False
    written = (transactor.resolve(write.name) for write in statement.writes if write.name)
    return any(table and has_triggers(transactor, table) for table in written)


def has_triggers(transactor: Transactor, table: Name) -> bool:
    """Return whether a client has put a trigger on this very table, not just on one of the same name."""
    if not transactor.store.features.may_have_triggers(table):
        return False
    return bool(client_triggers(transactor.db.connection, table))


def views_read(transactor: Transactor, statement: Statement) -> frozenset[str]:
    """Return the unqualified names of the plain views that a statement, which has just run, may have read."""
    routines, connection = transactor.store.functions.routines, transactor.db.connection
    if routines.isdisjoint(statement.words):
        return frozenset()
    # What it has created may now hide a view of the same name.
    created = {fold(part) for write in statement.writes if write.verb not in ROW_VERBS for part in write.name[-1:]}
    named = (transactor.resolve(each.parts) for each in statement.reads if each.names)
    candidates = (name for name in named if name and name.key[2] in routines)
    return frozenset(x.key[2] for x in candidates if x.key[2] in created or relation_kind(connection, x) == "view")


def _behind(transactor: Transactor, statement: Statement, routine: str) -> set[str]:
    """Return the tables behind a committed plain view. Anything may be behind a macro, or a view of the session's."""
    unit, views = transactor.unit, transactor.store.plain_views()
    is_own = routine in transactor.db.temporary_names or (unit and unit.footprint.redefined)
    if is_own or routine in statement.calls:
        return {ANY_NAME}
    tables = views.tables_behind(routine) if routine in views.names else set()
    return {ANY_NAME} if tables is None else tables


def is_plain_insert(statement: Statement) -> bool:
    """Return whether the statement only adds rows to one table, whatever rows that has."""
    return len(statement.writes) == 1 and statement.writes[0].verb is Verb.INSERT and not skips_conflicts(statement)


def skips_conflicts(statement: Statement) -> bool:
    """Return whether the statement may have ON CONFLICT DO NOTHING or OR IGNORE."""
    return statement.words.issuperset(("conflict", "nothing")) or statement.words.issuperset(("or", "ignore"))


def reads_only_own_rows(transactor: Transactor, statement: Statement) -> bool:
    """Return whether the statement is DML that reads nothing but the rows that it changes."""
    is_dml = len(statement.writes) == 1 and isinstance(statement.dml, Insert | Update | Delete)
    return is_dml and not statement.reads and statement.calls.isdisjoint(transactor.store.functions.macros)
