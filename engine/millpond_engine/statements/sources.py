"""ALTER TABLE ... SWAP WITH and ALTER VIEW ... AS, in terms of DDL that DuckDB has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from millpond_dialect.classify import classify
from millpond_dialect.errors import SqlError, State
from millpond_dialect.nodes import Parts, RedefinePlainView, SwapTables
from millpond_dialect.quoting import quote_name
from millpond_engine.analysis import relation_kind
from millpond_engine.capture.logs import end_log
from millpond_engine.monitoring.macros import provide_functions
from millpond_engine.names import Name
from millpond_engine.results import Result
from millpond_engine.statements.alter import require_swappable
from millpond_engine.unit import Unit
from millpond_engine.writes.routes import run_write

if TYPE_CHECKING:
    from millpond_engine.session import Session


def swap_tables(session: Session, statement: SwapTables) -> Result:
    def work(unit: Unit) -> None:
        one = _require(session, statement.name, "table")
        other = _require(
            session, statement.other if len(statement.other) > 1 else (*one.key[:2], *statement.other), "table"
        )
        require_swappable(one, other)
        parked = one.sibling(f"swap_{session.engine.ids.next()}")
        for table in (one, other):
            end_log(unit, table, "was swapped")
        for table, new_name in ((one, parked), (other, one), (parked, other)):
            _run(session, f"ALTER TABLE {table.sql} RENAME TO {quote_name(new_name.name)}")

    session.atomically(work)
    return Result()


def redefine_plain_view(session: Session, statement: RedefinePlainView) -> Result:
    def work(unit: Unit) -> None:
        view = _require(session, statement.name, "view")
        columns = f"({', '.join(map(quote_name, statement.columns))})" if statement.columns else ""
        _run(session, f"CREATE OR REPLACE VIEW {view.sql}{columns} AS {statement.query}")

    session.atomically(work)
    return Result()


def _run(session: Session, sql: str) -> None:
    statement = provide_functions(session, classify(sql), classify(sql), executing=False)
    run_write(session, statement, statement, None, repeatable=True)


def _require(session: Session, parts: Parts, kind: str) -> Name:
    name = session.resolve(parts)
    if name is None:
        raise SqlError(State.UNDEFINED_TABLE, f"{kind.title()} '{parts[-1]}' does not exist")
    found = (
        "materialized view" if name in session.catalog.structure.view_at else relation_kind(session.connection, name)
    )
    if found != kind:
        raise SqlError(State.WRONG_OBJECT_TYPE, f"'{parts[-1]}' is a {found}, not a {kind}")
    return name
