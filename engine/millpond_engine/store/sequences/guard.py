"""Decides which statements must have their calls to sequences diverted."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.statement import Kind, Statement, Verb, Write
from millpond_dialect.dml.nodes import Insert
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.tokens import TokenKind, bracket_partners, tokenize
from millpond_dialect.quoting import fold
from millpond_engine.duck.resolution import SearchPath, is_temporary, relation_kind, split_names
from millpond_engine.model.names import STATE_SCHEMA, Name
from millpond_engine.model.records import Binding
from millpond_engine.query.function_dependencies import TEXT_RUNNERS
from millpond_engine.store.schema_cache import SchemaCache, SchemaReader
from millpond_engine.store.sequences.diversion import Diversion
from millpond_engine.store.transactions.unit import Unit

_FUNCTIONS = frozenset({"nextval", "setval"})
_INSERTING = (Verb.INSERT, Verb.UPSERT, Verb.MERGE)
_ROW_VERBS = (*_INSERTING, Verb.UPDATE, Verb.DELETE)
_QUERY_WORDS = ("select", "from", "values")
# The records of about 100 sequences fit in the first undo block.
_MOST_CALLERS, _MOST_CALLS_EACH = 20, 4
_OWN_MACROS = """
SELECT database_name, schema_name, function_name FROM system.main.duckdb_functions()
WHERE function_type = 'macro' AND NOT internal AND list_contains($1, lower(function_name))
"""
_LISTING = """
SELECT database_name, schema_name, sequence_name FROM system.main.duckdb_sequences() WHERE schema_name <> $1
"""


class Defaults(NamedTuple):
    """The words in a table's defaults, and the unqualified name in each call to nextval, or None if it is computed.

    `by_column` has the words of each folded column's default.
    """

    words: frozenset[str]
    by_column: dict[str, set[str]]
    sequences: tuple[str | None, ...]


@dataclass
class _Use:
    """What one transaction has done.

    It `is_exposed` once its undo buffer may have outgrown the first block. `callers` are the tables and queries that
    may have called sequences before that, and `called` the unqualified names of those that DuckDB has called since.
    """

    unit: Unit
    is_exposed: bool = False
    callers: set[Name | str] = field(default_factory=set)
    called: set[str | None] = field(default_factory=set)
    uncommitted: set[Name] = field(default_factory=set)
    diversion: Diversion | None = None


class SequenceGuard:
    """Follows the statements of one transactor, which is the `reader` of the schema."""

    def __init__(self, reader: SchemaReader[Hashable]) -> None:
        self._reader = reader
        self._use: _Use | None = None
        self._defaults: SchemaCache[Name, Defaults] = SchemaCache()
        self._sequences: SchemaCache[None, frozenset[Name]] = SchemaCache()

    def prepare(self, unit: Unit, statement: Statement, targets: Sequence[tuple[Write, Name]] = ()) -> None:
        """Make it safe for the statement, which is about to run in this unit, to call any sequence."""
        use = self._use_by(unit)
        tables = [name for write, name in targets if write.verb in _ROW_VERBS]
        has_triggers = any(map(unit.store.features.may_have_triggers, tables))
        use.callers.update(tables if statement.calls.isdisjoint(_FUNCTIONS) else [*tables, statement.text])
        is_exposed = use.is_exposed = (
            use.is_exposed
            or has_triggers
            or len(use.callers) > _MOST_CALLERS
            or bool(unit.footprint.changes_schema or unit.edits or unit.is_own_work)
            or any(write.verb not in (Verb.INSERT, Verb.CREATE) for write, _ in targets)
            or self._may_call_many(unit, statement, tables)
        )
        if len(tables) < len(targets):
            self.stop()
            use.uncommitted.update(name for write, name in targets if write.kind is Kind.SEQUENCE)
            fills_rows = statement.command == "ALTER TABLE" or not statement.words.isdisjoint(_QUERY_WORDS)
            if not fills_rows or any(write.kind is not Kind.TABLE for write, _ in targets):
                return
        if is_exposed:
            verbs = _ROW_VERBS if "default" in statement.words else _INSERTING
            self._divert_if_needed(
                use, statement, [name for write, name in targets if write.verb in verbs], has_triggers
            )

    @contextmanager
    def refreshing(self, unit: Unit, binding: Binding) -> Iterator[None]:
        """Make it safe to run the query of a view with this binding."""
        if any(f"{function}()" in binding.volatile for function in _FUNCTIONS):
            self._divert(self._use_by(unit), [unit.db.settings.search_path], is_indirect=bool(binding.routines))
        yield
        self.stop()

    def defaults(self, unit: Unit, table: Name) -> Defaults:
        return self._defaults.get(self._reader, table, partial(_defaults, unit.connection, table))

    def stop(self) -> None:
        """Give the connection DuckDB's own functions back. The next statement that needs to starts diverting again."""
        if (use := self._use) and use.diversion:
            use.called.update(name.key[2] for name in use.diversion.finish())
            use.diversion = None

    def close(self) -> None:
        """Forget the transaction, which has ended or lost its connection."""
        use, self._use = self._use, None
        if use and use.diversion:
            use.diversion.close()

    def _use_by(self, unit: Unit) -> _Use:
        if self._use is None:
            self._use = _Use(unit)
            unit.before_commit.append(self.stop)
            unit.at_end.append(self.close)
        return self._use

    def _all_sequences(self, unit: Unit) -> frozenset[Name]:
        return self._sequences.get(self._reader, None, partial(_clients_sequences, unit))

    def _may_call_many(self, unit: Unit, statement: Statement, tables: list[Name]) -> bool:
        """Return whether a statement that writes these tables may call more than its share of the sequences."""
        if len(self._all_sequences(unit)) <= _MOST_CALLERS * _MOST_CALLS_EACH:
            return False
        defaults = [self.defaults(unit, each) for each in tables]
        calls = sum(len(each.sequences) for each in defaults)
        if not statement.calls.isdisjoint(_FUNCTIONS):
            calls += sum(token.folded in _FUNCTIONS for token in statement.tokens)
        return calls > _MOST_CALLS_EACH or _may_call_indirectly(unit, statement, defaults)

    def _divert_if_needed(self, use: _Use, statement: Statement, tables: list[Name], has_triggers: bool) -> None:
        """Divert unless the statement can make only first calls. It may use the defaults of these `tables`."""
        unit = use.unit
        defaults = [self.defaults(unit, each) for each in tables]
        is_direct = not statement.calls.isdisjoint(_FUNCTIONS)
        is_indirect = has_triggers or _may_call_indirectly(unit, statement, defaults)
        if not (use.diversion or is_direct or is_indirect):
            names = [name for each in defaults for name in each.sequences]
            # A first call is always safe, so one row needs no diversion unless it repeats a sequence.
            are_new = None not in names and len({*names} - use.called) == len(names)
            if not names or (are_new and isinstance(dml := statement.dml, Insert) and dml.row and len(tables) == 1):
                use.called.update(names)
                return
        path = unit.db.settings.search_path
        # DuckDB binds a plain INSERT's defaults in the table's schema, but an upsert's in the session's.
        is_plain = not is_direct and all(write.verb is Verb.INSERT for write in statement.writes) and tables
        self._divert(use, [*map(path.inside, tables), *([] if is_plain else [path])], is_indirect=is_indirect)

    def _divert(self, use: _Use, paths: list[SearchPath], *, is_indirect: bool) -> None:
        unit = use.unit
        sequences = self._all_sequences(unit)
        if use.diversion is None and sequences:
            _refuse_own_macros(unit)
            unit.begin()
            database = unit.database or unit.db.settings.search_path.database
            use.diversion = Diversion(unit.store.instance, unit.connection, database, use.uncommitted)
        if use.diversion:
            use.diversion.resolve = partial(_resolve, sequences, paths, unit.database if is_indirect else None)


def refuse_undivertable_calls(statement: Statement) -> None:
    """Refuse a call that DuckDB would bind past the diversion's macros: one in a CHECK, or one named in `system`.

    A macro that those would hide is refused too.
    """
    for write in statement.writes:
        if write.kind is Kind.MACRO and write.verb is not Verb.DROP and fold("".join(write.name[-1:])) in _FUNCTIONS:
            raise SqlError(State.FEATURE_NOT_SUPPORTED, f"a macro cannot be named {write.name[-1]}")
    if statement.calls.isdisjoint(_FUNCTIONS):
        return
    words = [token.folded if token.is_name else token.key for token in statement.tokens]
    checks = [range(*pair) for pair in bracket_partners(statement.tokens).items() if words[pair[0] - 1] == "check"]
    for at, word in enumerate(words):
        if word not in _FUNCTIONS or words[at + 1 : at + 2] != ["("]:
            continue
        if any(at in check for check in checks):
            raise SqlError(State.FEATURE_NOT_SUPPORTED, f"{word}() cannot be called in a CHECK constraint")
        if words[at - 2 : at] == ["system", "."] or words[at - 4 : at] == ["system", ".", "main", "."]:
            raise SqlError(State.FEATURE_NOT_SUPPORTED, f"{word}() must be called without the prefix `system`")


def _refuse_own_macros(unit: Unit) -> None:
    """Refuse to go on if another program has made a macro that the diversion's would hide."""
    if not _FUNCTIONS.isdisjoint(unit.store.functions.routines) and (rows := unit.query(_OWN_MACROS, [*_FUNCTIONS])):
        message = f"sequences cannot be used safely in this transaction while the macro {Name(*rows[0])} exists"
        raise SqlError(State.FEATURE_NOT_SUPPORTED, message, hint="Drop the macro, or give it another name.")


def _may_call_indirectly(unit: Unit, statement: Statement, defaults: list[Defaults]) -> bool:
    """Return whether a statement that uses these defaults may reach a sequence through a view, a macro or a string."""
    routines = unit.store.functions.routines
    names_routine = not all(map(routines.isdisjoint, [statement.words, *(each.words for each in defaults)]))
    return names_routine or not statement.calls.isdisjoint(TEXT_RUNNERS)


def _resolve(
    sequences: Collection[Name], paths: list[SearchPath], database: str | None, side: DuckDBPyConnection, text: str
) -> Name | None:
    """Return the sequence that `text` names by any of the paths, or else in any schema of `database`.

    The macros cannot tell where DuckDB has bound the name, so it is an error if it could be more than one.
    """
    parts = split_names(text)[0]
    found = {next((each for each in path.candidates(side, parts) if each in sequences), None) for path in paths}
    if any(each and is_temporary(each) for each in found):
        return None
    if database:
        found.update(each for each in sequences if each.key[0] == database and each.ends_with(parts))
    names = [each for each in found if each]
    if len(names) > 1:
        raise SqlError(
            State.FEATURE_NOT_SUPPORTED,
            f'several schemas have a sequence "{text}", so after an UPDATE, DELETE or DDL it needs its schema',
        )
    return names[0] if names else None


def _clients_sequences(unit: Unit) -> frozenset[Name]:
    return frozenset(Name(*row) for row in unit.query(_LISTING, STATE_SCHEMA))


def _defaults(connection: DuckDBPyConnection, table: Name) -> Defaults:
    is_table = relation_kind(connection, table) == "table"
    columns = connection.execute(f"DESCRIBE {table.sql}").fetchall() if is_table else []
    tokens = [token for column in columns for token in tokenize(column[4] or "")]
    arguments = [tokens[at + 2 : at + 4] for at, token in enumerate(tokens) if token.folded in _FUNCTIONS]
    return Defaults(
        frozenset(token.folded for token in tokens if token.is_name),
        {fold(column[0]): {token.folded for token in tokenize(column[4])} for column in columns if column[4]},
        tuple(
            fold(split_names(each[0].value or " ")[0][-1])
            if len(each) == 2 and each[0].kind is TokenKind.STRING and each[1].key == ")"
            else None
            for each in arguments
        ),
    )
