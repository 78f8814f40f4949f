"""Creating and dropping the sequences of SERIAL and IDENTITY columns along with those columns."""

from collections.abc import Generator, Iterator
from itertools import pairwise
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import apply_edits
from millpond_dialect.lexing.tokens import Token, TokenKind, tokenize
from millpond_dialect.postgres.compound import AddIdentity, DropIdentity
from millpond_dialect.postgres.sequences import SequenceOptions
from millpond_dialect.postgres.serials import find_serials, may_have_serials
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.commands.writes.sequence_notes import Purpose, noted_sequences, noting
from millpond_engine.commands.writes.tables.identities import set_always
from millpond_engine.duck.resolution import is_temporary, no_such_relation
from millpond_engine.model.names import Name
from millpond_engine.store.catalog.tables import entries_on, free_name
from millpond_engine.store.transactions.unit import Unit

_DEFAULTS = """
SELECT database_name, schema_name, table_name, column_name, column_default FROM system.main.duckdb_columns()
WHERE column_default ILIKE '%nextval(%'
"""


class SequenceUse(NamedTuple):
    """A column's default, in which the string `token` names a sequence."""

    sequence: Name
    table: Name
    column: str
    default: str
    token: Token


def touches_serials(statement: Statement) -> bool:
    """Return whether the statement may add or remove a SERIAL or IDENTITY column, or creates a sequence."""
    if statement.command == "CREATE SEQUENCE":
        return True
    if statement.pipeline is not None or statement.command not in ("CREATE TABLE", "ALTER TABLE", "DROP TABLE"):
        return False
    return may_have_serials(statement) or not statement.words.isdisjoint(("drop", "replace"))


def with_serials(unit: Unit, statement: Statement, table: Name, *, enforces_always: bool) -> Iterator[Statement]:
    """Yield the statements to run in this one's place, in one transaction. Run each before asking for the next."""
    write, connection = statement.writes[0], unit.connection
    if statement.command == "CREATE SEQUENCE":
        yield from _creating(connection, statement, Purpose.FREE)
        return
    edits, made = [], {}
    unused_before = _unused_sequences(connection, table)  # OWNED BY may come before the default that uses it
    for serial in find_serials(statement) if may_have_serials(statement) else ():
        purpose = Purpose.IDENTITY if serial.is_identity else Purpose.SERIAL
        sequence = yield from _new_sequence(connection, table, serial.column, serial.options, purpose)
        made[sequence] = serial
        # DuckDB cannot add a NOT NULL column with such a default to a table that has rows.
        edits.append(serial.drawing_from(reference(sequence), not_null=write.verb is not Verb.ALTER))
    yield classify(apply_edits(statement.text, edits))
    for sequence in _unused_sequences(connection, table):
        if sequence not in unused_before:
            made.pop(sequence, None)  # IF NOT EXISTS found the table or the column.
            yield classify(f"DROP SEQUENCE {sequence.sql}")
    for serial in made.values():
        set_always(unit, table, serial.column, is_always=serial.is_always and enforces_always)


def with_identity(unit: Unit, table: Name, identity: AddIdentity) -> Iterator[Statement]:
    """Yield the statements that make an existing column draw its default from a new sequence."""
    connection = unit.connection
    if _default_of(connection, table, identity.column) is not None:
        message = f'column "{identity.column}" of relation "{table.name}" already has a default value'
        raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    sequence = yield from _new_sequence(connection, table, identity.column, identity.options, Purpose.IDENTITY)
    default = f"nextval({quote_text(reference(sequence))})"
    yield classify(f"ALTER TABLE {table.sql} ALTER COLUMN {quote_name(identity.column)} SET DEFAULT {default}")
    set_always(unit, table, identity.column, is_always=identity.is_always)


def without_identity(unit: Unit, table: Name, drop: DropIdentity) -> Iterator[Statement]:
    """Yield the statement that drops an identity column's default, with which its sequence goes."""
    if owned_sequences(unit.connection, table, drop.column):
        yield classify(f"ALTER TABLE {table.sql} ALTER COLUMN {quote_name(drop.column)} DROP DEFAULT")
        set_always(unit, table, drop.column, is_always=False)
    elif not drop.if_exists:
        message = f'column "{drop.column}" of relation "{table.name}" is not an identity column'
        raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, message)


def owned_sequences(connection: DuckDBPyConnection, table: Name, column: str | None = None) -> list[Name]:
    """Return the sequences that belong to a table's columns, or to one of them.

    One that several columns share, as after LIKE, belongs to the column that it is named for, or else to the first.
    """
    owners = {each.sequence: each for each in sorted(sequence_uses(connection), key=_rank_as_owner, reverse=True)}
    owned = {
        each.sequence
        for each in owners.values()
        if each.table == table and fold(column or each.column) == fold(each.column)
    }
    return [sequence for sequence in _marked_sequences(connection) if sequence in owned]


def _rank_as_owner(use: SequenceUse) -> tuple[bool, bool, str, str]:
    is_named_for = use.sequence.name.startswith(f"{use.table.name}_{use.column}_seq")
    return use.sequence.key[:2] != use.table.key[:2], not is_named_for, use.table.name, use.column


def with_owner(connection: DuckDBPyConnection, sequence: Name, table: Name, column: str) -> Iterator[Statement]:
    """Yield the statement that marks a sequence as a column's, so that it is dropped when no default uses it."""
    _default_of(connection, table, column)
    if sequence.key[:2] != table.key[:2]:
        message = "sequence must be in same schema as table it is linked to"
        raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    if (found := noted_sequences(connection).get(sequence)) is None:
        raise no_such_relation((sequence.name,))
    yield noting(sequence, Purpose.SERIAL, found.start)


def _default_of(connection: DuckDBPyConnection, table: Name, column: str) -> str | None:
    """Return a column's default, or raise an error if the table has no such column."""
    rows = entries_on(connection, table, "duckdb_columns", "column_name, column_default")
    defaults: dict[str, str | None] = {fold(name): default for name, default in rows}
    if fold(column) not in defaults:
        raise SqlError(State.UNDEFINED_COLUMN, f'column "{column}" of relation "{table.name}" does not exist')
    return defaults[fold(column)]


def _new_sequence(
    connection: DuckDBPyConnection, table: Name, column: str, options: SequenceOptions, purpose: Purpose
) -> Generator[Statement, None, Name]:
    """Yield the statements that create a column's sequence in its table's schema, and return the sequence's name."""
    taken = set(noted_sequences(connection))
    sequence = table.sibling(options.name[-1]) if options.name else free_name(table, f"{column}_seq", taken)
    placed = f"TEMP SEQUENCE {quote_name(sequence.name)}" if is_temporary(table) else f"SEQUENCE {sequence.sql}"
    yield from _creating(connection, classify(f"CREATE {placed} {options.sql}"), purpose)
    return sequence


def _creating(connection: DuckDBPyConnection, create: Statement, purpose: Purpose) -> Iterator[Statement]:
    """Yield a CREATE SEQUENCE, and then the note for the sequence if it is a new one."""
    before = noted_sequences(connection)
    yield create
    for sequence, made in noted_sequences(connection).items():
        if made != before.get(sequence):
            yield noting(sequence, purpose, made.start)


def reference(sequence: Name) -> str:
    """Return the sequence's name as a column default is to spell it.

    It has the schema, since an upsert would look in the session's. It lacks the database, which can be renamed.
    """
    return sequence.sql if sequence.database == "temp" else quote_name(sequence.schema, sequence.name)


def sequence_uses(connection: DuckDBPyConnection) -> Iterator[SequenceUse]:
    """Yield each mention of a sequence in a column's default."""
    for database, schema, table, column, default in connection.execute(_DEFAULTS).fetchall():
        for before, token in pairwise(tokenize(default)):
            if before.key == "(" and token.kind is TokenKind.STRING:
                *_, qualifier, name = schema, schema, *(part.value for part in tokenize(token.value) if part.is_name)
                sequence = Name(database, qualifier, name)
                # A single qualifier may also be the database.
                for each in {sequence, Name(database, schema, name) if fold(qualifier) == fold(database) else sequence}:
                    yield SequenceUse(each, Name(database, schema, table), column, default, token)


def _marked_sequences(connection: DuckDBPyConnection) -> list[Name]:
    return [name for name, each in noted_sequences(connection).items() if each.is_owned]


def _unused_sequences(connection: DuckDBPyConnection, table: Name) -> list[Name]:
    owned = [sequence for sequence in _marked_sequences(connection) if sequence.key[:2] == table.key[:2]]
    used = {each.sequence for each in sequence_uses(connection)} if owned else set()
    return [sequence for sequence in owned if sequence not in used]
