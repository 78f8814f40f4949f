"""Finding the constants to which a condition fixes columns, as `id = 5` and `id IN ($1, $2)` do."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from millpond_dialect.dml.reader import conjuncts, values_rows
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.quoting import fold


class Constant(NamedTuple):
    """A number, a string, or the number of a parameter, with the folded name of the type that it is cast to."""

    value: str
    is_string: bool = False
    is_parameter: bool = False
    cast: str | None = None


def fixed_columns(condition: Span, qualifier: str) -> dict[str, list[Constant]]:
    """Return the folded columns of the table called `qualifier` that must equal one of some constants."""
    fixed = {}
    for term in conjuncts(condition) if condition else ():
        cursor = term.cursor()
        *qualifiers, column = map(fold, cursor.accept_name() or ("",))
        is_own = column and term.tokens[0].is_name and qualifiers in ([], [fold(qualifier)])
        if is_own and (constants := _compared(cursor)) and cursor.done:
            fixed[column] = constants
    return fixed


def listed_columns(source: Span, names: Sequence[str]) -> dict[str, list[Constant]]:
    """Return the constants of each column that has nothing else, if the source is a VALUES list with these columns."""
    cursor = source.cursor()
    rows = [list(map(whole_constant, row)) for row in values_rows(cursor)]
    columns = zip(names, zip(*rows, strict=False), strict=False) if cursor.done else ()
    return {fold(name): list(filter(None, constants)) for name, constants in columns if all(constants)}


def joined_columns(sources: Span, condition: Span, qualifier: str) -> dict[str, list[Constant]]:
    """Return the columns of the table called `qualifier` that must equal a column of constants in `sources`.

    That is known only for sources of the form `(VALUES ...) AS name (column, ...)`.
    """
    cursor = sources.cursor()
    if not (condition and cursor.accept("(")):
        return {}
    cursor.until()
    values = Span.since(cursor, sources.start + 1)
    cursor.accept(")")
    cursor.accept("as")
    alias = tuple(map(fold, cursor.accept_name()))
    names = [fold(".".join(each)) for each in cursor.separated(cursor.accept_name)] if cursor.accept("(") else []
    listed, fixed = listed_columns(values, names) if cursor.accept(")") and cursor.done else {}, {}
    for term in conjuncts(condition):
        for own, other in permutations(_equated(term), 2):
            is_own = own[:-1] == (fold(qualifier),) or (len(own) == 1 and own[0] not in names)
            if is_own and other[:-1] in ((), alias) and other[-1] in listed:
                fixed[own[-1]] = listed[other[-1]]
    return fixed


def _equated(term: Span) -> list[tuple[str, ...]]:
    """Return the folded names on the two sides of `a = b`, or nothing if the term is anything else."""
    cursor = term.cursor()
    sides = [cursor.accept_name(), cursor.accept_name() if cursor.accept("=") else ()]
    is_plain = all(sides) and cursor.done and all(token.kind is not TokenKind.STRING for token in term.tokens)
    return [tuple(map(fold, side)) for side in sides] if is_plain else []


def whole_constant(span: Span) -> Constant | None:
    """Return the constant that a span consists of, or None if it is any other expression."""
    cursor = span.cursor()
    constant = _constant(cursor)
    return constant if cursor.done else None


def _compared(cursor: Cursor) -> list[Constant]:
    if cursor.accept("="):
        return list(filter(None, [_constant(cursor)]))
    if not cursor.accept("in", "("):
        return []
    constants = cursor.separated(lambda: _constant(cursor))
    return list(filter(None, constants)) if all(constants) and cursor.accept(")") else []


def _constant(cursor: Cursor) -> Constant | None:
    """Read a constant, which may be in brackets and may be cast once."""
    if cursor.accept("cast", "("):
        constant = _constant(cursor)
        constant = _cast(constant, cursor) if cursor.accept("as") else None
        return constant if cursor.accept(")") else None
    if cursor.accept("("):
        constant = _constant(cursor)
        constant = constant if cursor.accept(")") else None
    else:
        constant = _literal(cursor)
    return _cast(constant, cursor) if cursor.accept("::") else constant


def _literal(cursor: Cursor) -> Constant | None:
    prefix = cursor.choose("$", "-")
    if cursor.done or (token := cursor.take()).kind not in (TokenKind.NUMBER, TokenKind.STRING):
        return None
    if token.kind is TokenKind.STRING:
        return None if prefix else Constant(token.value, is_string=True)
    return Constant(f"-{token.text}" if prefix == "-" else token.text, is_parameter=prefix == "$")


def _cast(constant: Constant | None, cursor: Cursor) -> Constant | None:
    name = fold(".".join(cursor.accept_name()))
    return constant._replace(cast=name) if constant and name and not constant.cast else None
