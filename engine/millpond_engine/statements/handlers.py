"""Which function runs each pipeline statement, and what columns it answers with."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from duckdb import _seam

from millpond_dialect.pipeline import nodes
from millpond_engine.results import Result, Values
from millpond_engine.statements.alter import alter_view
from millpond_engine.statements.create import create_view
from millpond_engine.statements.drop import drop_views
from millpond_engine.statements.explain import EXPLAIN_COLUMNS, SHOW_CREATE_COLUMNS, explain_create, show_create
from millpond_engine.statements.refreshing import REFRESH_ALL_COLUMNS, cancel_refresh, refresh_all, refresh_view
from millpond_engine.statements.sources import redefine_plain_view, swap_tables
from millpond_engine.targets.statements.procedures import call_procedure, describe_procedure

if TYPE_CHECKING:
    from millpond_engine.sessions.session import Session


def run_pipeline(session: Session, statement: nodes.PipelineStatement, values: Values) -> Result:
    if isinstance(statement, nodes.CallProcedure):
        return call_procedure(session, statement, values)
    is_best_effort = isinstance(statement, nodes.RefreshAll) and statement.best_effort
    is_strict = isinstance(statement, nodes.RefreshView | nodes.RefreshAll) and not is_best_effort
    with session.engine.targets.awaited(session, strictly=is_strict):
        return _HANDLERS[type(statement)](session, statement)


def describe_pipeline(session: Session, statement: nodes.PipelineStatement, values: Values) -> _seam.Signature:
    if isinstance(statement, nodes.CallProcedure):
        return describe_procedure(session, statement, values)
    names = list(_COLUMNS.get(type(statement), ()))
    text = session.connection.sqltype("VARCHAR")
    return _seam.Signature(names, [text] * len(names), [], "query_result" if names else "nothing", False)


def _set_frontend_config(session: Session, statement: nodes.SetFrontendConfig) -> Result:
    session.engine.repairs_automatically = statement.checks_active
    return Result()


_HANDLERS: dict[type[nodes.PipelineStatement], Callable[[Session, Any], Result]] = {
    nodes.CreateView: create_view,
    nodes.ExplainCreate: explain_create,
    nodes.RefreshView: refresh_view,
    nodes.RefreshAll: refresh_all,
    nodes.CancelRefresh: cancel_refresh,
    nodes.AlterView: alter_view,
    nodes.DropView: drop_views,
    nodes.ShowCreate: show_create,
    nodes.SwapTables: swap_tables,
    nodes.RedefinePlainView: redefine_plain_view,
    nodes.SetFrontendConfig: _set_frontend_config,
}
_COLUMNS: dict[type[nodes.PipelineStatement], tuple[str, ...]] = {
    nodes.ExplainCreate: EXPLAIN_COLUMNS,
    nodes.RefreshAll: REFRESH_ALL_COLUMNS,
    nodes.ShowCreate: SHOW_CREATE_COLUMNS,
}
