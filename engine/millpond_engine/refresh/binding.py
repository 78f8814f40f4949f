"""Binding a definition to what its names mean now, and remembering the result until DDL touches one of them."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from duckdb import BinderException, DuckDBPyConnection

from millpond_dialect.classify import classify
from millpond_dialect.errors import SqlError, State
from millpond_dialect.nodes import Action, Definition, Expectation, Policy
from millpond_dialect.quoting import fold, quote_name
from millpond_dialect.tokens import tokenize
from millpond_engine.analysis import Analysis, analyze, relation_kind
from millpond_engine.catalog.model import Binding, Key, RoutineSource, TableSource, View
from millpond_engine.errors import translate
from millpond_engine.expectations import Checks
from millpond_engine.incremental import Plan, Target, Unsupported, compile_plan
from millpond_engine.monitoring.macros import provide_for_runs
from millpond_engine.names import RESERVED_SCHEMAS, Column, Name
from millpond_engine.partitions.scheme import Scheme, partitioned, with_logged_columns
from millpond_engine.refresh.implicit import generated_obstacles, user_types
from millpond_engine.slices import quote_slice_boundaries
from millpond_engine.targets.sources import RemoteSources

if TYPE_CHECKING:
    from millpond_engine.session import Session

_COUNTING_FUNCTIONS = frozenset({"count", "sum", "min", "max", "abs", "sign", "repeat", "encode", "bool_or"})


@dataclass(frozen=True)
class Bound:
    """`binding` says nothing of the plan until `is_planned`. `names` are the folded names that the view relies on."""

    analysis: Analysis
    binding: Binding
    checks: Checks
    names: frozenset[str]
    plan: Plan | None = None
    is_planned: bool = False
    scheme: Scheme | None = None
    can_be_logged: bool = True

    @property
    def shape_follows_data(self) -> bool:
        """Files, other systems and a dynamic PIVOT can change a query's columns without any DDL."""
        return bool(self.analysis.files or self.analysis.opaque or self.analysis.expanded is None)


@dataclass
class _Entry:
    inputs: tuple[object, ...]
    names: frozenset[str]
    redefined_at: int
    outcome: Bound | SqlError


class Bindings:
    def __init__(self) -> None:
        self._entries: dict[Key, _Entry] = {}
        self.learnt_at = 0

    def known(self, session: Session, view: View) -> Bound | SqlError | None:
        """What binding the view in this session's snapshot would give, if that is known without asking DuckDB."""
        entry, commits = self._entries.get(view.key), session.engine.commits
        if entry is None or entry.inputs != _inputs(view):
            return None
        unit = session.unit
        if unit and (entry.redefined_at > unit.tick or unit.footprint.redefines(entry.names)):
            return None
        return entry.outcome if commits.redefined_at(entry.names) == entry.redefined_at else None

    def remember(self, session: Session, view: View, outcome: Bound | SqlError, tick: int) -> None:
        """`tick` is from before the binding began."""
        names = outcome.names if isinstance(outcome, Bound) else names_used(view, view.binding)
        redefined_at, unit = session.engine.commits.redefined_at(names), session.unit
        if redefined_at is None or redefined_at > (unit.tick if unit else tick):
            return
        if not (unit and unit.footprint.redefines(names)):
            self._entries[view.key] = _Entry(_inputs(view), names, redefined_at, outcome)
            self.learnt_at = session.engine.commits.tick()

    def keep_only(self, keys: Container[Key]) -> None:
        self._entries = {key: entry for key, entry in self._entries.copy().items() if key in keys}


@contextmanager
def in_context(session: Session, view: View) -> Iterator[None]:
    """Give the session the settings and functions that the view's query was written for."""
    with session.configuration.borrowed(view.context):
        own = view.definition
        expressions = [own.query, own.partition_by or "1", *(each.expression for each in own.expectations)]
        provide_for_runs(session, ", ".join(f"({each})" for each in expressions))
        yield


def bind(session: Session, view: View, *, planned: bool, fresh: bool = False, defining: bool = False) -> Bound:
    """Raises what DuckDB does if the query no longer binds. When `defining`, a temporary object is an error."""
    bindings, tick = session.engine.bindings, session.engine.commits.tick()
    known = None if fresh else bindings.known(session, view)
    if isinstance(known, Bound) and (known.is_planned or not planned):
        return known
    with in_context(session, view):
        bound = known if isinstance(known, Bound) else _analyzed(session, view, defining=defining, fresh=fresh)
        if planned:
            bound = _planned(session, view, bound)
            if bound.can_be_logged:
                bound = replace(bound, binding=with_logged_columns(bound.scheme, bound.binding))
    bindings.remember(session, view, bound, tick)
    return bound


def rows_sql(view: View, bound: Bound, query: str) -> str:
    """The query's rows under the view's column names and declared types."""
    columns = bound.binding.columns
    selected = ", ".join(
        quote_name(own.name) + ("" if own.type == given.type else f"::{own.type} AS {quote_name(own.name)}")
        for own, given in zip(columns, bound.analysis.columns, strict=True)
    )
    return f"SELECT {selected} FROM ({query}) AS {quote_name(view.name.name)}({_listed(columns)})"


def runnable_query(session: Session, view: View, bound: Bound, *, with_rows: bool = True) -> str:
    """The query as typed, unless one of the session's temporary objects could capture a name in it.

    The tables that it reads on targets are copied in now, or left empty if it is not to be run `with_rows`.
    """
    remote = RemoteSources(session, view.definition.query)
    typed = quote_slice_boundaries(remote.to_run() if with_rows else remote.to_bind())
    hiding = session.temporary_names & bound.names
    if not hiding:
        return typed
    if bound.analysis.expanded is not None and hiding.isdisjoint(_expectation_words(view.definition)):
        return bound.analysis.expanded
    if any(relation_kind(session.connection, Name("temp", "main", name)) != "none" for name in hiding):
        raise SqlError(
            State.FEATURE_NOT_SUPPORTED,
            f"Temporary object '{min(hiding)}' may hide a source of materialized view '{view.name.name}'",
            hint="Drop the temporary object, or use another session.",
        )
    return typed


def refuse_hidden_functions(session: Session, view: View, bound: Bound) -> None:
    """A temporary macro that is named like a built-in function would stand in for it in every statement of a run."""
    for name in session.hidden_functions & (bound.names | _COUNTING_FUNCTIONS):
        found = "FROM system.main.duckdb_functions() WHERE database_name = 'temp' AND lower(function_name) = $1"
        if session.connection.execute(found, [name]).fetchall():
            raise SqlError(
                State.FEATURE_NOT_SUPPORTED,
                f"Temporary macro '{name}' hides a function that materialized view '{view.name.name}' needs",
                hint="Drop the macro, or use another session.",
            )


def checks_of(definition: Definition) -> Checks:
    """A column declared NOT NULL is one more FAIL UPDATE."""
    declared = [
        Expectation(f"{column.name}_not_null", f"{quote_name(column.name)} IS NOT NULL", Action.FAIL_UPDATE)
        for column in definition.columns
        if column.not_null
    ]
    typed = [replace(each, expression=quote_slice_boundaries(each.expression)) for each in definition.expectations]
    return Checks((*typed, *declared))


def _inputs(view: View) -> tuple[object, ...]:
    own = view.definition
    return view.name, view.context, own.query, own.columns, own.expectations, own.policy, own.partition_by


def _listed(columns: tuple[Column, ...]) -> str:
    return ", ".join(quote_name(column.name) for column in columns)


def _one_row(columns: tuple[Column, ...]) -> str:
    return "SELECT " + ", ".join(f"NULL::{column.type} AS {quote_name(column.name)}" for column in columns)


def _expectation_words(definition: Definition) -> set[str]:
    return {token.folded for each in definition.expectations for token in tokenize(each.expression) if token.is_name}


def names_used(view: View, binding: Binding) -> frozenset[str]:
    names = {*classify(f"({view.definition.query})").words, *_expectation_words(view.definition)}
    names.update(fold(schema) for _, schema in view.context.search_path)
    names.update(name.key[2] for name in replace(view, binding=binding).source_names)
    for routine in binding.routines:
        names.update(token.folded for token in tokenize(routine.definition) if token.is_name)
    return frozenset(names)


def _analyzed(session: Session, view: View, *, defining: bool, fresh: bool) -> Bound:
    connection, remote = session.connection, RemoteSources(session, view.definition.query)
    analysis = analyze(connection, remote.to_bind(fresh=fresh or defining), skip_temporary=not defining)
    columns, checks = _declared(connection, view.definition, analysis.columns), checks_of(view.definition)
    parts = [analysis]
    if checks.expectations:
        parts.append(_analyzed_checks(connection, checks, columns, defining=defining))
    tables: dict[Name, tuple[Column, ...]] = {}
    for part in parts:
        tables |= {name: tuple(dict.fromkeys([*tables.get(name, ()), *used])) for name, used in part.tables.items()}
    # The server writes its own tables without counting the commits.
    kept = [str(name) for name in tables if name.key[1] in RESERVED_SCHEMAS]
    sources = tuple(TableSource(name, used) for name, used in tables.items() if name.key[1] not in RESERVED_SCHEMAS)
    generated = [generated_obstacles(session, source) for source in sources]
    unloggable = next((reason for _, reason in generated if reason), None)
    binding = Binding(
        columns,
        sources,
        tuple(
            RoutineSource(name, each.kind, each.definition) for part in parts for name, each in part.routines.items()
        ),
        tuple(pattern for scan in analysis.files for pattern in scan.patterns),
        (
            *kept,
            *(reason for reason, _ in generated if reason),
            *(remote.label(name) for part in parts for name in part.opaque),
            *(p for part in parts[1:] for s in part.files for p in s.patterns),
        ),
        tuple(name for part in parts for name in part.volatile),
        "a subquery in an expectation" if any(part.tables for part in parts[1:]) else unloggable,
    )
    binding = replace(binding, routines=(*binding.routines, *user_types(session, names_used(view, binding))))
    scheme = partitioned(connection, view.definition, analysis, binding)
    return Bound(analysis, binding, checks, names_used(view, binding), scheme=scheme, can_be_logged=unloggable is None)


def _analyzed_checks(
    connection: DuckDBPyConnection, checks: Checks, columns: tuple[Column, ...], *, defining: bool
) -> Analysis:
    conditions = " AND ".join(checks.violations)
    try:
        return analyze(
            connection, f"SELECT 1 FROM ({_one_row(columns)}) WHERE {conditions}", skip_temporary=not defining
        )
    except BinderException as error:
        failure = translate(error)
        hint = f"It tests one row, by the bare names of the view's columns: {_listed(columns)}."
        message = failure.message.replace("WHERE clause", "it")
        raise SqlError(failure.state, f"Invalid expectation: {message}", hint=hint) from error


def _declared(connection: DuckDBPyConnection, definition: Definition, given: tuple[Column, ...]) -> tuple[Column, ...]:
    if len(definition.columns) > len(given):
        raise SqlError(
            State.SYNTAX_ERROR, f"{len(definition.columns)} column names were given, but the query has {len(given)}"
        )
    columns = list(given)
    for index, declared in enumerate(definition.columns):
        type_ = str(connection.sqltype(declared.type)) if declared.type else given[index].type
        columns[index] = Column(declared.name, type_, given[index].collation if type_ == given[index].type else None)
    if len({fold(column.name) for column in columns}) < len(columns):
        raise SqlError(State.DUPLICATE_COLUMN, f"A column is named twice in ({_listed(tuple(columns))})")
    return tuple(columns)


def _planned(session: Session, view: View, bound: Bound) -> Bound:
    binding, checks = bound.binding, bound.checks
    try:
        if reason := _obstacle(session, view, bound):
            raise Unsupported(reason)
        quarantine = view.quarantine if checks.quarantines else None
        target = Target(view.name, binding.columns, checks.expectations, view.stage_prefix, quarantine)
        for scan in bound.analysis.files:
            session.connection.execute(
                f"CREATE OR REPLACE TEMP VIEW {scan.placeholder.sql} AS {_one_row(scan.columns)}"
            )
        plan = compile_plan(session.connection, bound.analysis.incremental_form or "", target)
    except Unsupported as unsupported:
        return replace(bound, binding=replace(binding, full_reason=unsupported.reason), is_planned=True)
    tables = tuple(replace(each, logged=plan.logged_columns.get(each.name)) for each in binding.tables)
    return replace(bound, binding=replace(binding, tables=tables), plan=plan, is_planned=True)


def _obstacle(session: Session, view: View, bound: Bound) -> str | None:
    binding, structure = bound.binding, session.catalog.structure
    unseen = [each.name for each in binding.tables if not structure.can_capture(each.name, view.name)]
    if view.definition.policy is Policy.FULL:
        return "REFRESH POLICY FULL"
    if binding.volatile:
        return f"{binding.volatile[0]}, which can change between runs"
    if binding.opaque:
        return f"{binding.opaque[0]}, whose changes cannot be seen"
    if not structure.database_of(view.name).holds_triggers:
        return f"database {view.name.database}, whose format cannot hold triggers"
    if unseen and len(unseen) == len(binding.tables) and not binding.files:
        return f"{unseen[0]}, which is in another database"
    if bound.analysis.incremental_form is None:
        return bound.analysis.unexpandable or "files that cannot be read one at a time"
    return binding.full_reason
