"""The statements that can run as a batch, taken apart. Names of columns are folded.

INSERT INTO t VALUES ($1, $2::date, 7) RETURNING id
INSERT INTO t VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n WHERE t.n < 9
UPDATE t SET name = $1, n = n + $2 WHERE id = $3 AND closed_at IS NULL
DELETE FROM t WHERE id = $1
"""

from collections import Counter
from functools import lru_cache, partial
from typing import NamedTuple

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.quoting import fold, quote_name
from millpond_proxy.batch.values import Value, read_value
from millpond_proxy.parameters.model import mentions
from millpond_proxy.session.request import Request

_LONGEST = 65_536


class Target(NamedTuple):
    """`sql` is as typed, with any alias. `path` is the name by which its columns go."""

    sql: str
    path: list[str]

    @property
    def alias(self) -> str:
        return self.path[-1]


class Assignment(NamedTuple):
    column: str
    expression: str


class Conflict(NamedTuple):
    """DO NOTHING has no assignments."""

    key: list[str] | None
    assignments: list[Assignment]
    condition: str | None


class Insert(NamedTuple):
    single: Statement
    target: Target
    columns: list[str] | None
    values: list[Value]
    conflict: Conflict | None
    returning: str


class Change(NamedTuple):
    """An UPDATE, or a DELETE, which has no assignments. WHERE has the `equalities`, and `tests` for NULL."""

    single: Statement
    target: Target
    assignments: list[Assignment]
    equalities: list[tuple[str, Value]]
    tests: list[tuple[str, str]]
    returning: str = ""


Form = Insert | Change


@lru_cache(64)
def batch_form(request: Request) -> Form | None:
    statement = request.statement
    if [write.nested for write in statement.writes] != [False] or request.reads_catalog or len(request.text) > _LONGEST:
        return None
    cursor = Cursor(statement.text)
    try:
        form = _insert(statement, cursor) if cursor.accept("insert", "into") else _change(statement, cursor)
        cursor.expect_end()
    except SqlError:
        return None
    return form


def is_keyed(form: Form) -> bool:
    """Whether what a row does depends on the rows that the table has."""
    return isinstance(form, Change) or form.conflict is not None


def repeated_parameters(form: Form) -> list[int]:
    """Those that stand for more than one column. An upsert's SET may only repeat what a column is given."""
    if isinstance(form, Insert):
        numbers = [value.parameter for value in form.values if value.parameter]
    else:
        numbers = [mention.number for mention in mentions(tokenize(form.single.text))]
    return [number for number, times in Counter(numbers).items() if times > 1]


def _insert(statement: Statement, cursor: Cursor) -> Insert:
    target = _target(cursor, "(", "values")
    columns = _names(cursor)
    cursor.expect("values")
    values = cursor.bracketed(lambda: _value(cursor, ","))
    if cursor.accept("on", "conflict"):
        return Insert(statement, target, columns, values, _conflict(cursor), "")
    return Insert(statement, target, columns, values, None, _returning(cursor))


def _conflict(cursor: Cursor) -> Conflict:
    key = _names(cursor)
    if cursor.accept("do", "nothing"):
        return Conflict(key, [], None)
    cursor.expect("do", "update")
    assignments = _assignments(cursor)
    return Conflict(key, assignments, cursor.until("returning") if cursor.accept("where") else None)


def _returning(cursor: Cursor) -> str:
    first = cursor.index
    if cursor.accept("returning"):
        while not cursor.done:
            cursor.choose("*", ".", ",") or cursor.name()
    return cursor.since(first)


def _change(statement: Statement, cursor: Cursor) -> Change:
    if cursor.accept("update"):
        change = Change(statement, _target(cursor, "set"), _assignments(cursor), [], [])
    else:
        cursor.expect("delete", "from")
        change = Change(statement, _target(cursor, "where"), [], [], [])
    cursor.expect("where")
    _conditions(cursor, change)
    return change


def _conditions(cursor: Cursor, change: Change) -> None:
    """Only those that cannot fail on a row of the table, since a batch may try them on other rows."""
    while True:
        if cursor.accept("("):
            _conditions(cursor, change)
            cursor.expect(")")
        else:
            _condition(cursor, change)
        if not cursor.accept("and"):
            return


def _condition(cursor: Cursor, change: Change) -> None:
    first, column = cursor.index, read_column(cursor, change.target)
    if cursor.accept("is", "null") or cursor.accept("is", "not", "null"):
        change.tests.append((column, cursor.since(first)))
    else:
        cursor.expect("=")
        change.equalities.append((column, _value(cursor, "and")))


def read_column(cursor: Cursor, target: Target) -> str:
    *qualifiers, column = cursor.parts()
    if qualifiers and list(map(fold, qualifiers)) != target.path[-len(qualifiers) :]:
        cursor.fail()
    return fold(column)


def _target(cursor: Cursor, *following: str) -> Target:
    first, path = cursor.index, cursor.parts()
    if cursor.accept("as") or cursor.key not in following:
        path = (cursor.name(),)
    return Target(cursor.since(first), list(map(fold, path)))


def _names(cursor: Cursor) -> list[str] | None:
    return cursor.bracketed(lambda: fold(cursor.name())) if cursor.at("(") else None


def _assignments(cursor: Cursor) -> list[Assignment]:
    cursor.expect("set")
    return cursor.separated(partial(_assignment, cursor))


def _assignment(cursor: Cursor) -> Assignment:
    column = fold(cursor.name())
    cursor.expect("=")
    return Assignment(column, cursor.until(",", "from", "where", "returning"))


def _value(cursor: Cursor, end: str) -> Value:
    return read_value(cursor.until(end)) or cursor.fail()


def column_list(columns: list[str] | None) -> str:
    return f" ({', '.join(map(quote_name, columns))})" if columns else ""
