"""Handling an UPDATE and a DELETE of the same row at once, which DuckDB lets both commit if there is no index.

The log would then remove the row twice. The server's locks keep such statements apart. Plain DuckDB has none, so a log
is searched for such a pair when its database is opened.
"""

from millpond_dialect.classifying.classify import classify
from millpond_dialect.postgres.constraints import ConstraintKind
from millpond_dialect.postgres.tables import declared_constraints
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.capture.logs import mark_reset
from millpond_engine.capture.positions import which_have_pending
from millpond_engine.capture.triggers import TAG
from millpond_engine.model.names import WEIGHT, Name
from millpond_engine.model.records import Log, Position
from millpond_engine.store.transactions.unit import Unit

# An index prevents overlaps too, but may have been made after them. Plain DuckDB cannot add a key to a watched table.
_INDEXED = """
SELECT schema_name, table_name, sql FROM system.main.duckdb_tables() WHERE database_name = $1 AND index_count > 0
"""
_KEY_KINDS = (ConstraintKind.PRIMARY_KEY, ConstraintKind.UNIQUE)


def reset_overlapped_logs(unit: Unit, database: str) -> None:
    """Leave a reset in each of the database's logs that may hold an overlap from when no server had it open."""
    keyed = _tables_with_keys(unit, database)
    logs = [
        log for table, log in unit.structure.log_at.items() if table.key[0] == fold(database) and table not in keyed
    ]
    for log, _ in which_have_pending(unit, [(log, Position(log.revision)) for log in logs]):
        if _may_hold_overlap(unit, log):
            mark_reset(unit, log)


def _tables_with_keys(unit: Unit, database: str) -> set[Name]:
    return {
        Name(database, schema, table)
        for schema, table, sql in unit.query(_INDEXED, database)
        if any(each.kind in _KEY_KINDS for each in declared_constraints(classify(sql)))
    }


def _may_hold_overlap(unit: Unit, log: Log) -> bool:
    """Return whether an UPDATE and a DELETE have removed equal rows since the log's last reset."""
    if not log.columns:
        return False
    storage, columns = log.storage.sql, ", ".join(quote_name(column.name) for column in log.columns)
    last_reset = f"(SELECT coalesce(max({TAG}), 0) FROM {storage} WHERE {WEIGHT} = 0)"
    removed = f"SELECT hash({columns}) FROM {storage} WHERE {WEIGHT} < 0 AND {TAG} > {last_reset}"
    adding = f"(SELECT {TAG} FROM {storage} WHERE {WEIGHT} > 0)"
    return bool(unit.query(f"{removed} AND {TAG} IN {adding} INTERSECT {removed} AND {TAG} NOT IN {adding} LIMIT 1"))
