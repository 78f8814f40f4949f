"""Parsing PostgreSQL's definitions that DuckDB can make only in several steps, or with help from the catalog."""

from collections.abc import Callable
from dataclasses import dataclass

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.classifying.writes import object_word, skip_condition
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.names import Parts
from millpond_dialect.postgres.domains import Domain
from millpond_dialect.postgres.likes import Like, read_likes
from millpond_dialect.postgres.partitions import AttachPartition, CreatePartitioned, read_attachment, read_partitioned
from millpond_dialect.postgres.sequences import SequenceOptions, read_identity_options, read_sequence_options
from millpond_dialect.quoting import fold, quote_name


@dataclass(frozen=True)
class Several:
    """A DROP of several objects, or a statement with several actions, as a statement for each."""

    statements: list[str]


@dataclass(frozen=True)
class UnnamedIndex:
    """CREATE INDEX with no name, which belongs at the character `position`. `keys` has a word for each key."""

    position: int
    keys: list[str]


@dataclass(frozen=True)
class Truncate:
    """TRUNCATE of several tables, or with options."""

    tables: list[Parts]
    restarts_identity: bool
    cascades: bool


@dataclass(frozen=True)
class SetConstraints:
    """SET CONSTRAINTS. `names` is empty for ALL."""

    names: list[str]
    is_deferred: bool


@dataclass(frozen=True)
class Rename:
    """ALTER INDEX or ALTER SEQUENCE ... RENAME TO."""

    new_name: str
    if_exists: bool


@dataclass(frozen=True)
class AlterSequence:
    """ALTER SEQUENCE with new options."""

    options: SequenceOptions
    if_exists: bool


@dataclass(frozen=True)
class CreateDomain:
    """CREATE DOMAIN. `definition` is its type and clauses, as a column would have them."""

    definition: str


@dataclass(frozen=True)
class DropDomain:
    if_exists: bool


@dataclass(frozen=True)
class DropIdentity:
    column: str
    if_exists: bool


@dataclass(frozen=True)
class AddIdentity:
    """ALTER TABLE that makes an existing column an identity column."""

    column: str
    is_always: bool
    options: SequenceOptions


@dataclass(frozen=True)
class OwnSequence:
    """ALTER SEQUENCE ... OWNED BY a column."""

    table: Parts
    column: str


@dataclass(frozen=True)
class CreateLike:
    """CREATE TABLE that takes some of its columns from other relations."""

    likes: list[Like]


Compound = (
    Several
    | UnnamedIndex
    | Truncate
    | SetConstraints
    | Rename
    | AlterSequence
    | AddIdentity
    | DropIdentity
    | OwnSequence
    | CreateDomain
    | DropDomain
    | CreateLike
    | CreatePartitioned
    | AttachPartition
)


def parse_compound(statement: Statement) -> Compound | None:
    """Parse a statement that is one of these, or return None for one that DuckDB takes as it is."""
    parser = _PARSERS.get(statement.command)
    if parser is _create_table and statement.words.isdisjoint(("partition", "like")):
        return None
    return parser(statement.cursor(1)) if parser and not statement.pipeline else None


def _drop(cursor: Cursor) -> Compound | None:
    object_word(cursor)
    skip_condition(cursor)
    return _listed(cursor, cursor.since(0), ("cascade", "restrict"))


def _truncate(cursor: Cursor) -> Compound | None:
    cursor.accept("table")

    def table() -> Parts:
        cursor.accept("only")
        return cursor.accept_name()

    tables = cursor.separated(table)
    if len(tables) == 1 and cursor.done:
        return None
    restarts = cursor.accept("restart", "identity")
    cursor.accept("continue", "identity")
    cascades = cursor.choose("cascade", "restrict") == "cascade"
    return Truncate(tables, restarts, cascades) if all(tables) and cursor.done else None


def _set_constraints(cursor: Cursor) -> Compound:
    cursor.expect("constraints")
    names = [] if cursor.accept("all") else [parts[-1] for parts in cursor.separated(cursor.object_name)]
    mode = cursor.choose("deferred", "immediate") or cursor.fail("DEFERRED or IMMEDIATE")
    cursor.expect_end()
    return SetConstraints(names, mode == "deferred")


def _listed(cursor: Cursor, head: str, tail_words: tuple[str, ...] = ()) -> Several | None:
    """Read a list of items, and put each between the statement's head and whatever follows the list."""
    items = cursor.separated(lambda: cursor.until(",", *tail_words))
    tail = cursor.until()
    is_list = len(items) > 1 and all(items) and cursor.done
    return Several([f"{head} {item} {tail}" for item in items]) if is_list else None


def _create_index(cursor: Cursor) -> Compound | None:
    object_word(cursor)
    position = cursor.position - 1
    if not cursor.accept("on"):
        return None
    cursor.until("(")
    keys = cursor.bracketed(lambda: cursor.until(",") or cursor.fail("a column or an expression"))
    return UnnamedIndex(position, [first.value if (first := tokenize(key)[0]).is_name else "expr" for key in keys])


def _alter_table(cursor: Cursor) -> Compound | None:
    object_word(cursor)
    skip_condition(cursor)
    cursor.accept_name()
    action = cursor.index
    if several := _listed(cursor, cursor.since(0)):
        return several
    cursor.index = action
    return read_attachment(cursor) if cursor.accept("attach", "partition") else _identity(cursor)


def _identity(cursor: Cursor) -> Compound | None:
    if not cursor.accept("alter"):
        return None
    cursor.accept("column")
    column = cursor.accept_name()
    if len(column) == 1 and cursor.accept("drop", "identity"):
        if_exists = cursor.accept("if", "exists")
        cursor.expect_end()
        return DropIdentity(column[0], if_exists)
    if len(column) != 1 or not cursor.accept("add", "generated"):
        return None
    if not (is_always := cursor.accept("always")):
        cursor.expect("by", "default")
    cursor.expect("as", "identity")
    options = read_identity_options(cursor)
    cursor.expect_end()
    return AddIdentity(column[0], is_always, options)


def _create_table(cursor: Cursor) -> Compound | None:
    if likes := read_likes(cursor):
        return CreateLike(likes)
    object_word(cursor)
    skip_condition(cursor)
    return read_partitioned(cursor)


def _create_sequence(cursor: Cursor) -> Compound | None:
    """Split off OWNED BY, which DuckDB takes only in ALTER SEQUENCE."""
    object_word(cursor)
    skip_condition(cursor)
    first = cursor.index
    cursor.accept_name()
    name = cursor.since(first)
    read_sequence_options(cursor)
    head = cursor.since(0)
    if not cursor.accept("owned", "by"):
        return None
    owner = cursor.accept_name()
    owning = [f"ALTER SEQUENCE {name} OWNED BY {quote_name(*owner)}"] if len(owner) > 1 else []
    return Several([f"{head} {cursor.until()}", *owning]) if owning or list(map(fold, owner)) == ["none"] else None


def _create_domain(cursor: Cursor) -> Compound:
    cursor.expect("domain")
    cursor.object_name()
    domain = Domain.read(cursor)
    return CreateDomain(f"{domain.type} {domain.default} {domain.clauses}")


def _drop_domain(cursor: Cursor) -> Compound:
    if several := _drop(cursor):
        return several
    cursor.index = 2
    if_exists = cursor.accept("if", "exists")
    cursor.object_name()
    cursor.accept("restrict")
    cursor.expect_end()
    return DropDomain(if_exists)


def _alter_index(cursor: Cursor) -> Compound | None:
    object_word(cursor)
    if_exists = cursor.accept("if", "exists")
    cursor.accept_name()
    return _rename(cursor, if_exists)


def _rename(cursor: Cursor, if_exists: bool) -> Compound | None:
    name = cursor.accept_name() if cursor.accept("rename", "to") else ()
    return Rename(name[0], if_exists) if len(name) == 1 and cursor.done else None


def _alter_sequence(cursor: Cursor) -> Compound | None:
    object_word(cursor)
    if_exists = cursor.accept("if", "exists")
    cursor.accept_name()
    if cursor.at("rename"):
        return _rename(cursor, if_exists)
    if cursor.accept("owned", "by"):
        owner = cursor.accept_name()
        return OwnSequence(owner[:-1], owner[-1]) if len(owner) > 1 and cursor.done else None
    first, options = cursor.index, read_sequence_options(cursor)
    return AlterSequence(options, if_exists) if cursor.done and cursor.index > first else None


_PARSERS: dict[str, Callable[[Cursor], Compound | None]] = {
    **{f"DROP {kind}": _drop for kind in ("TABLE", "VIEW", "INDEX", "SEQUENCE", "SCHEMA", "TYPE")},
    "TRUNCATE TABLE": _truncate,
    "CREATE INDEX": _create_index,
    "ALTER TABLE": _alter_table,
    "ALTER SEQUENCE": _alter_sequence,
    "ALTER INDEX": _alter_index,
    "CREATE TABLE": _create_table,
    "CREATE SEQUENCE": _create_sequence,
    "CREATE DOMAIN": _create_domain,
    "DROP DOMAIN": _drop_domain,
    "SET CONSTRAINTS": _set_constraints,
}
