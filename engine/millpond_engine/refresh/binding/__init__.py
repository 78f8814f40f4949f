"""Binding a definition to what its names mean now."""

from millpond_engine.refresh.binding.binder import bind
from millpond_engine.refresh.binding.bound import Bound, checks_of, names_used
from millpond_engine.refresh.binding.memory import Bindings
from millpond_engine.refresh.binding.queries import in_context, refuse_hidden_functions, rows_sql, runnable_query

__all__ = [
    "Bindings",
    "Bound",
    "bind",
    "checks_of",
    "in_context",
    "names_used",
    "refuse_hidden_functions",
    "rows_sql",
    "runnable_query",
]
