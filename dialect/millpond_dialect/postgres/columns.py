"""Finding the types that a statement names, in casts and in the columns of CREATE TABLE and ALTER TABLE."""

from collections.abc import Iterator
from typing import NamedTuple

from millpond_dialect.classifying.writes import object_word, skip_condition
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import Token, tokenize
from millpond_dialect.quoting import fold, quote_name

CONSTRAINT_WORDS = ("constraint", "primary", "unique", "check", "foreign")


def cast_types(tokens: list[Token]) -> Iterator[int]:
    """Yield the index of the first token of each type that follows `::`, or AS within CAST."""
    in_cast = [False]
    for index, token in enumerate(tokens[:-1]):
        if token.key == "(":
            in_cast.append(tokens[index - 1].key in ("cast", "try_cast"))
        elif token.key == ")" and len(in_cast) > 1:
            in_cast.pop()
        elif token.key == "::" or (token.key == "as" and in_cast[-1]):
            yield index + 1


def read_time_type(cursor: Cursor) -> tuple[str, int | None]:
    """Read a type such as `timestamp(3) with time zone`. Return its short name, and any precision under 6."""
    name = cursor.take().key
    digits = cursor.group().strip() if cursor.at("(") else ""
    is_zoned = cursor.accept("with", "time", "zone")
    cursor.accept("without", "time", "zone")
    return name + "tz" * is_zoned, int(digits) if digits.isdecimal() and int(digits) < 6 else None


def table_elements(text: str, tokens: list[Token]) -> Iterator[range]:
    """Yield the range of tokens of each column and constraint that CREATE TABLE lists or ALTER TABLE adds."""
    cursor = Cursor(text, tokens)
    verb = cursor.choose("create", "alter")
    if not verb or object_word(cursor) != "table":
        return
    skip_condition(cursor)
    cursor.accept_name()
    if verb == "create" and not cursor.accept("("):
        return
    for item in _items(cursor):
        cursor.index = item.start
        if verb == "create" or _enter_added_column(cursor):
            yield range(cursor.index, item.stop)


def column_definitions(text: str, tokens: list[Token]) -> Iterator[range]:
    """Yield the range of tokens of each column definition, which begins with the column's name."""
    elements = table_elements(text, tokens)
    return (each for each in elements if len(each) > 1 and tokens[each.start].key not in (*CONSTRAINT_WORDS, "like"))


def starts_default(tokens: list[Token], index: int) -> bool:
    """Return whether the token is a DEFAULT that a value follows, unlike those of identities and foreign keys."""
    is_action = tokens[index - 2].key in ("delete", "update") and tokens[index - 3].key == "on"
    return tokens[index].key == "default" and tokens[index - 1].key != "by" and not is_action


class AlteredColumn(NamedTuple):
    """The folded name in an `ALTER [COLUMN] name`, and the index of its new type if the clause gives one."""

    name: str
    type_index: int | None


def altered_columns(tokens: list[Token]) -> Iterator[AlteredColumn]:
    """Yield the column of each ALTER clause of an ALTER TABLE."""
    keys = [token.key for token in tokens] if tokens and tokens[0].key == "alter" else []
    for index in range(3, len(keys) - 2):
        if keys[index] == "alter" and keys[index - 1] != "." and keys[index + 1] != "constraint":
            name = index + 1 + (keys[index + 1] == "column")
            word = name + (3 if keys[name + 1 : name + 3] == ["set", "data"] else 1)
            has_type = keys[word : word + 1] == ["type"] and word + 1 < len(keys)
            yield AlteredColumn(tokens[name].folded, word + 1 if has_type else None)


def altered_types(tokens: list[Token]) -> list[int]:
    """Return the index of the type in each `ALTER [COLUMN] name [SET DATA] TYPE type`."""
    return [each.type_index for each in altered_columns(tokens) if each.type_index]


def with_column_renamed(sql: str, column: str, new_name: str) -> str:
    """Return an expression, an index's keys or a constraint with another name for one of its own table's columns."""
    tokens = tokenize(sql)
    keys = ["", *(token.key for token in tokens), ""]
    end = keys.index("references") - 1 if "references" in keys else None
    edits = (
        Edit.of(token, token, quote_name(new_name))
        for token, before, after in zip(tokens[:end], keys, keys[2:], strict=False)
        if token.is_name and token.folded == fold(column) and before not in ("as", "::", ".") and after != "("
    )
    return apply_edits(sql, edits)


def _items(cursor: Cursor) -> list[range]:
    """Return the token ranges of the comma-separated items from the cursor to a closing bracket or the end."""
    items, first, depth = [], cursor.index, 0
    while cursor.key and (depth or cursor.key != ")"):
        if cursor.key == "," and not depth:
            items.append(range(first, cursor.index))
            first = cursor.index + 1
        depth += (cursor.key in ("(", "[", "{")) - (cursor.key in (")", "]", "}"))
        cursor.index += 1
    return [*items, range(first, cursor.index)]


def _enter_added_column(cursor: Cursor) -> bool:
    if added := cursor.accept("add"):
        cursor.accept("column")
        skip_condition(cursor)
    return added
