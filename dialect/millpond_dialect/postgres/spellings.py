"""Rewriting the PostgreSQL spellings that drivers send and that DuckDB would refuse or misread.

SERIAL and IDENTITY need the catalog, so `serials` handles them.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, pairwise

from millpond_dialect.caching import cached_by_size
from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.lexed import lex
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.decimals import WIDE_DECIMAL, WIDE_SCALE
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import Token, TokenKind
from millpond_dialect.postgres.array_text import Element, dimensions, parse_array
from millpond_dialect.postgres.bytea import hex_bytes, is_hex
from millpond_dialect.postgres.columns import altered_types, cast_types, column_definitions, read_time_type
from millpond_dialect.postgres.declared import JSONB, rounded_timestamp
from millpond_dialect.postgres.explain import explain_options
from millpond_dialect.postgres.time_formats import PARSED_TYPES, parsed_times
from millpond_dialect.quoting import quote_text

_TYPES = {"jsonb": JSONB, "float": "DOUBLE", "numeric": WIDE_DECIMAL}
_TIMES = ("time", "timetz", "timestamp", "timestamptz", "interval")
_WORDS = frozenset({*_TYPES, *PARSED_TYPES, "bytea", "btree"})
_ZONE_WORDS = frozenset({"timestamptz", "zone"})
_ARRAY_END = re.compile(r"\}\s*'\s*(?:::|as\b)", re.IGNORECASE)
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_TYPE_WORDS = ("precision", "varying", "with", "without", "time", "zone")
_MEMBERSHIP = {("=", "any"): "IN", ("=", "some"): "IN", ("<>", "all"): "NOT IN", ("!=", "all"): "NOT IN"}
_QUANTIFIERS = frozenset({"any", "some", "all"})


def respell(statement: Statement) -> Statement:
    """Return the statement in DuckDB's spelling, which is the same object if nothing needs replacing."""
    text = statement.text
    is_comment = statement.command == "COMMENT" and "materialized" in statement.words
    is_special = is_comment or statement.command == "EXPLAIN" or "(6)" in text
    is_special |= statement.command in ("CREATE TABLE", "ALTER TABLE") and bool(statement.words & _ZONE_WORDS)
    if not is_special and _WORDS.isdisjoint(statement.words) and not ("}" in text and _may_hold_array(statement)):
        return statement
    respelled = respell_text(text)
    return statement if respelled == text else classify(respelled)


def _may_hold_array(statement: Statement) -> bool:
    has_default = "default" in statement.words and statement.command in ("CREATE TABLE", "ALTER TABLE")
    return bool(has_default or _QUANTIFIERS & statement.calls or _ARRAY_END.search(statement.text))


@cached_by_size
def respell_text(text: str) -> str:
    """Return a statement or an expression in DuckDB's spelling."""
    tokens = lex(text).tokens
    if casts := list(_typed_constants(tokens)):
        return respell_text(apply_edits(text, casts))
    cursor = Cursor(text, tokens)
    columns = list(column_definitions(text, tokens))
    column_types = {*(column[1] for column in columns), *altered_types(tokens)}
    types = {*cast_types(tokens), *column_types}
    rounded = (edit for index in column_types for edit in _zoned_precision(Cursor(text, tokens, index)))
    defaults = (edit for column in columns for edit in _default(cursor, column))
    edits = (edit for index in types for edit in _at_type(cursor, index))
    others = _quantified_arrays(tokens), _btree(tokens), _commented_view(tokens), parsed_times(tokens)
    return apply_edits(text, chain(explain_options(Cursor(text, tokens)), edits, defaults, rounded, *others))


def _typed_constants(tokens: list[Token]) -> Iterator[Edit]:
    """Rewrite a constant such as `numeric '1.5'` as `CAST('1.5' AS numeric)`."""
    for index, (name, literal) in enumerate(pairwise(tokens)):
        is_typed = literal.kind is TokenKind.STRING and (name.key in _TYPES or name.key == "bytea")
        if is_typed and tokens[index - 1].key != ".":
            yield Edit.of(name, literal, f"CAST({literal.text} AS {name.text})")


def _at_type(cursor: Cursor, index: int) -> Iterator[Edit]:
    """Rewrite the type name at `index`, and any array or bytea constant that is cast to it."""
    tokens = cursor.tokens
    name, literal = tokens[index], _cast_literal(tokens, index)
    cursor.index = index + 1
    is_sized = cursor.at("(") or (cursor.at("[") and not cursor.at("[", "]"))
    if name.key in _TIMES and cursor.at("(", "6", ")"):
        yield Edit.of(tokens[index + 1], tokens[index + 3], " ")
    if name.key in _TYPES and not is_sized and not cursor.at("."):
        exact = _exact_decimal(literal.value, cursor.at("[")) if literal and name.key == "numeric" else None
        yield Edit.of(name, name, exact or _TYPES[name.key])
    if literal is None or literal.kind is not TokenKind.STRING:
        return
    declared = _declared_dimensions(cursor)
    if not declared and name.key == "bytea" and is_hex(literal.value):
        yield Edit.of(literal, literal, " " + _element(literal.value, is_binary=True))
    elif declared and (array := parse_array(literal.value)) is not None:
        items = _element(array, is_binary=name.key == "bytea")
        is_item = _is_select_item(tokens, index, cursor.index)
        yield Edit.of(literal, literal, " " + (items.removeprefix("ARRAY") if is_item else items))
        # To PostgreSQL, `int[]` has any number of dimensions.
        end = tokens[cursor.index - 1].end
        yield Edit(end, end, "[]" * (dimensions(array) - declared))


def _is_select_item(tokens: list[Token], start: int, stop: int) -> bool:
    """Return whether the cast of a constant to the type between these indexes may be a column that has no alias.

    Such a column is named after its type, which it would not be if it had the word ARRAY.
    """
    is_call = tokens[start - 1].key == "as"
    before, after = tokens[start - 3 - 2 * is_call].key, [each.key for each in tokens[stop + is_call :][:1]]
    return tokens[0].key in ("select", "with") and before in ("select", ",") and after in ([], [","], ["from"], [";"])


def _zoned_precision(cursor: Cursor) -> Iterator[Edit]:
    """Rewrite a column's type if it is `timestamptz(p)`."""
    if cursor.key in _TIMES:
        first = cursor.tokens[cursor.index]
        name, digits = read_time_type(cursor)
        if name == "timestamptz" and digits is not None and not cursor.at("["):
            yield Edit.of(first, cursor.tokens[cursor.index - 1], rounded_timestamp(name, digits))


def _default(cursor: Cursor, column: range) -> Iterator[Edit]:
    """Rewrite a column's default if it is an array or bytea constant with no cast, as in `text[] DEFAULT '{}'`."""
    tokens = cursor.tokens
    cursor.index = column[1] + 1
    is_array, is_binary = _declared_dimensions(cursor) > 0, tokens[column[1]].key == "bytea"
    for index in range(cursor.index, column.stop - 1):
        literal, is_cast = tokens[index + 1], index + 2 < column.stop and tokens[index + 2].key == "::"
        if tokens[index].key != "default" or literal.kind is not TokenKind.STRING or is_cast:
            continue
        if is_array and (array := parse_array(literal.value)) is not None:
            yield Edit.of(literal, literal, f" ({_element(array, is_binary)})")
        elif is_binary and is_hex(literal.value):
            yield Edit.of(literal, literal, f" ({hex_bytes(literal.value)})")


def _cast_literal(tokens: list[Token], index: int) -> Token | None:
    """Return the constant that is cast to the type at `index`, or None if the operand is anything else."""
    if index < 3 or tokens[index - 2].kind not in (TokenKind.STRING, TokenKind.NUMBER):
        return None
    before, literal, operator = tokens[index - 3 : index]
    is_alone = before.key == "(" if operator.key == "as" else before.kind is not TokenKind.STRING
    is_closed = literal.kind is TokenKind.NUMBER or literal.text[0] in "'eE$"
    return literal if is_alone and is_closed and before.key not in ("$", "#") else None


def _exact_decimal(text: str, is_array: bool) -> str | None:
    """Return a DECIMAL type that holds every digit of a constant, or None to keep the default type."""
    items = [item for item in _leaves(parse_array(text) if is_array else text) if item is not None]
    if not items or not all(_DECIMAL.fullmatch(item.strip()) for item in items):
        return None
    parts = [format(Decimal(item), "f").lstrip("-0").partition(".") for item in items]
    whole, scale = (max(len(part[side]) for part in parts) for side in (0, 2))
    return None if whole + scale > 38 or (is_array and scale <= WIDE_SCALE) else f"DECIMAL(38, {scale})"


def _declared_dimensions(cursor: Cursor) -> int:
    """Move past the rest of a type's name, and count its `[]`."""
    while cursor.choose(*_TYPE_WORDS) or (cursor.accept(".") and cursor.take()) or _skip_modifiers(cursor):
        pass
    count = 0
    while cursor.accept("[", "]"):
        count += 1
    return count


def _skip_modifiers(cursor: Cursor) -> bool:
    if found := cursor.at("("):
        cursor.group()
    return found


def _element(element: Element, is_binary: bool = False) -> str:
    """Return DuckDB's expression for an array or for one of its elements."""
    if isinstance(element, list):
        return f"ARRAY[{', '.join(_element(item, is_binary) for item in element)}]"
    if is_binary and element and is_hex(element):
        return hex_bytes(element)
    return quote_text(element)


def _quantified_arrays(tokens: list[Token]) -> Iterator[Edit]:
    """Rewrite `= ANY('{1,2}')` as `IN ('1', '2')`, in which the constants take the type of the left operand."""
    for index in range(1, len(tokens) - 3):
        if tokens[index].key not in _QUANTIFIERS:
            continue
        operator, quantifier, opener, literal, closer = tokens[index - 1 : index + 4]
        if (opener.key, literal.kind, closer.key) != ("(", TokenKind.STRING, ")"):
            continue
        membership, array = _MEMBERSHIP.get((operator.key, quantifier.key)), parse_array(literal.value)
        if array == []:
            yield Edit.of(literal, literal, "[]")
        elif array and membership:
            yield Edit.of(operator, closer, f" {membership} ({', '.join(map(quote_text, _leaves(array)))})")


def _leaves(element: Element) -> list[str | None]:
    return [leaf for item in element for leaf in _leaves(item)] if isinstance(element, list) else [element]


def _btree(tokens: list[Token]) -> Iterator[Edit]:
    """Remove USING btree from CREATE INDEX."""
    keys = [token.key for token in tokens[:16]]
    if keys[:1] == ["create"] and "index" in keys[:3] and "using" in keys[:-1]:
        at = keys.index("using")
        if tokens[at + 1].is_name and tokens[at + 1].folded == "btree":
            yield Edit.of(tokens[at], tokens[at + 1], "")


def _commented_view(tokens: list[Token]) -> Iterator[Edit]:
    """Rewrite COMMENT ON MATERIALIZED VIEW as COMMENT ON TABLE."""
    if [token.key for token in tokens[:4]] == ["comment", "on", "materialized", "view"]:
        yield Edit.of(tokens[2], tokens[3], "TABLE")
