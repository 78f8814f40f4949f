"""Compiling a query into a plan, and running it."""

from collections.abc import Mapping
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from millpond_engine.incremental.interface import Applied, Delta, Target, Unsupported
from millpond_engine.names import Name


@dataclass(frozen=True)
class Plan:
    logged_columns: dict[Name, tuple[str, ...]]
    stages: tuple[Name, ...]
    fingerprint: str
    steps: tuple[str, ...]


def compile_plan(connection: DuckDBPyConnection, query: str, target: Target) -> Plan:
    raise Unsupported("a query")


def build_stages(connection: DuckDBPyConnection, plan: Plan) -> str:
    raise Unsupported("a query")


def apply_changes(
    connection: DuckDBPyConnection, plan: Plan, deltas: Mapping[Name, Delta], *, cautious: bool
) -> Applied:
    raise Unsupported("a query")
