"""ALTER TABLE ... SWAP WITH and ALTER VIEW ... AS, in terms of DDL that DuckDB has."""

from millpond_dialect.classifying.classify import classify
from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.pipeline.nodes import RedefinePlainView, SwapTables
from millpond_dialect.quoting import quote_name
from millpond_engine.capture.logs import end_log
from millpond_engine.commands.views.alter import require_swappable, swap_partner
from millpond_engine.commands.writes.writer import Writer
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.duck.results import Result
from millpond_engine.model.names import Name
from millpond_engine.query.analysis.views import read_view
from millpond_engine.store.catalog.grants import exchange_grants
from millpond_engine.store.catalog.plain_views import view_kind
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor


def swap_tables(writer: Writer, transactor: Transactor, statement: SwapTables) -> Result:
    def work(unit: Unit) -> None:
        one = _require(transactor, statement.name, "table")
        other = _require(transactor, swap_partner(transactor, one, statement.other), "table")
        require_swappable(one, other)
        parked = one.sibling(f"swap_{transactor.store.ids.next()}")
        for table in (one, other):
            end_log(unit, table, "was swapped")
        removals = dict(unit.footprint.removals)
        for table, new_name in ((one, parked), (other, one), (parked, other)):
            writer.run(transactor, classify(f"ALTER TABLE {table.sql} RENAME TO {quote_name(new_name.name)}"))
        unit.footprint.removals.update(removals)
        exchange_grants(unit, one, other)  # The renames moved them, and they are to stay with the names.

    transactor.atomically(work)
    return Result()


def redefine_plain_view(writer: Writer, transactor: Transactor, statement: RedefinePlainView) -> Result:
    def work(unit: Unit) -> None:
        view = _require(transactor, statement.name, "view")
        columns = f"({', '.join(map(quote_name, statement.columns))})" if statement.columns else ""
        old = read_view(unit.connection, view)
        kind = view_kind(old) if old else "VIEW"
        writer.run(transactor, classify(f"CREATE OR REPLACE {kind} {view.sql}{columns} AS {statement.query}"))

    transactor.atomically(work)
    return Result()


def _require(transactor: Transactor, parts: Parts, kind: str) -> Name:
    name = transactor.resolve(parts)
    if name is None:
        raise SqlError(State.UNDEFINED_TABLE, f"{kind.title()} '{parts[-1]}' does not exist")
    found = (
        "materialized view"
        if name in transactor.catalog.structure.view_at
        else relation_kind(transactor.db.connection, name)
    )
    if found != kind:
        raise SqlError(State.WRONG_OBJECT_TYPE, f"'{parts[-1]}' is a {found}, not a {kind}")
    return name
