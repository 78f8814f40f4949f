"""Respells the syntax that DuckDB's parser refuses, or reads into the same tree as something else.

Each construct becomes a marker: an operator or a call whose name the later steps recognise, and remove.
`a #> b` becomes `a OPERATOR("#>".+) b`, which also has the precedence that PostgreSQL gives to its operators.
"""

import re
from collections.abc import Iterator, Sequence

from millpond_dialect.classifying.lexed import lex
from millpond_dialect.decimals import WIDE_DECIMAL
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import Token, TokenKind, bracket_partners, outermost
from millpond_dialect.pipeline.dumps import is_in_dumped_expression
from millpond_dialect.postgres.columns import altered_types, cast_types, column_definitions, read_time_type
from millpond_dialect.postgres.declared import CHAR, VARCHAR, rounded_timestamp
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.query.postgres.nodes import unsupported

CALLED = " by name"
"""Ends the name of a function that was called by name, where DuckDB gives an operator the same tree."""
ROUNDED = " rounded"
"""Ends the name of a type of times in a cast that gives it a precision."""
SYMMETRIC, WITH_TIES = "between symmetric", "with ties"

_OPERATORS = re.compile(r"#>>|#>|#-|#(?!\d)|\?\||\?&|\?|->>|->")
_ADDED_OPERATORS = re.compile(r"#>>|#>|#-|\?[|&](?=\s*(?:'|array\b))|\?(?=\s*')", re.IGNORECASE)
_UNICODE_ESCAPE = re.compile(r"\\[uU]")
_INTERVAL_FIELDS = ("year", "month", "day", "hour", "minute")
_TIMES = ("time", "timestamp", "timestamptz")
_AMBIGUOUS_CALLS = frozenset({"regexp_matches", "regexp_full_match"})
# PostgreSQL lets these be names. DuckDB reserves them, but needs each only before certain words.
_KEYWORD_BEFORE = {
    "at": ("(", "local", "time zone"),
    "asof": ("join", "inner", "left", "right", "full", "semi", "anti"),
    **dict.fromkeys(("semi", "anti", "positional"), ("join",)),
    **dict.fromkeys(("map", "struct", "tuple", "columns", "unpack"), ("(", "{")),
}
_LIKE = {"like": "like", "~~": "like", "ilike": "ilike", "~~*": "ilike", "!~~": "not like", "!~~*": "not ilike"}
_LIKE |= {operator: operator for operator in ("~", "~*", "!~", "!~*")}


def with_markers(text: str, *, is_postgres: bool) -> str:
    """Return the text with its markers. In DuckDB's dialect, only syntax that DuckDB refuses is marked."""
    tokens = lex(text).tokens
    edits = [*_operators(text, tokens, _OPERATORS if is_postgres else _ADDED_OPERATORS), *_phrases(tokens)]
    if is_postgres:
        edits += [*_calls(tokens), *_types(text, tokens), *keyword_names(tokens), *_unicode_escapes(text, tokens)]
    return apply_edits(text, (edit for edit in edits if not is_in_dumped_expression(text, edit.start)))


def with_folded_names(text: str) -> str:
    """Return the text with its unquoted names in lower case, which is how PostgreSQL reads them."""
    words = (token for token in lex(text).tokens if token.kind is TokenKind.WORD and token.key != token.text)
    return apply_edits(text, (Edit.of(word, word, word.key) for word in words))


def _infix(name: str) -> str:
    return f" OPERATOR({quote_name(name)}.+) "


def _operators(text: str, tokens: list[Token], pattern: re.Pattern[str]) -> Iterator[Edit]:
    done = 0
    for token in tokens:
        if token.kind is TokenKind.SYMBOL and token.start >= done and (found := pattern.match(text, token.start)):
            done = found.end()
            yield Edit(token.start, done, _infix(found[0]))


def _phrases(tokens: list[Token]) -> Iterator[Edit]:
    keys = [token.key for token in tokens] + [""] * 6
    for index, token in enumerate(tokens):
        key, following = token.key, keys[index + 1]
        if key == "between" and following == "symmetric":
            if end := next((each for each in outermost(tokens[index:]) if each.key == "and"), None):
                yield Edit.of(tokens[index + 1], tokens[index + 1], f"{quote_name(SYMMETRIC)}(")
                yield Edit.of(end, end, ") AND")
        elif key == "overlaps" and (keys[index - 1], following) == (")", "("):
            yield Edit.of(token, token, _infix(key))
        elif key in _LIKE and following in ("any", "all") and keys[index + 2] == "(":
            is_query = keys[index + 3 + (keys[index + 3] == "(")] in ("select", "values", "with")
            is_negated = keys[index - 1] == "not"
            name = f"{'not ' * is_negated}{_LIKE[key]} {following}"
            yield Edit.of(tokens[index - is_negated], tokens[index + 1], _infix(name) + "ARRAY" * is_query)
        elif key == "fetch" and keys[index + 4 : index + 6] == ["with", "ties"]:
            yield Edit.of(token, tokens[index + 5], f"LIMIT {quote_name(WITH_TIES)}({tokens[index + 2].text})")


def _unicode_escapes(text: str, tokens: list[Token]) -> Iterator[Edit]:
    r"""Spell out each constant such as E'\u00e9', from which DuckDB would just drop the backslash."""
    for token in tokens if _UNICODE_ESCAPE.search(text) else ():
        if token.kind is TokenKind.STRING and token.text[0] in "eE" and _UNICODE_ESCAPE.search(token.text):
            yield Edit.of(token, token, f" {quote_text(token.value)}")


def keyword_names(tokens: Sequence[Token]) -> Iterator[Edit]:
    """Quote the names that DuckDB would take for its keywords."""
    for index, token in enumerate(tokens):
        if token.key in _KEYWORD_BEFORE:
            following = "".join(f"{each.key} " for each in tokens[index + 1 : index + 3])
            if not any(following.startswith(f"{words} ") for words in _KEYWORD_BEFORE[token.key]):
                yield Edit.of(token, token, quote_name(token.key))


def _types(text: str, tokens: list[Token]) -> Iterator[Edit]:
    """Respell the types whose meaning DuckDB's parser would lose. Only a column keeps the limit of its varchar."""
    columns = {*(column[1] for column in column_definitions(text, tokens)), *altered_types(tokens)}
    for start in columns | {*cast_types(tokens)}:
        cursor = Cursor(text, tokens, start)
        cursor.accept("pg_catalog", ".")
        if cursor.at("bit", "(") and start not in columns:
            raise unsupported("a cast to bit(n)")
        if start not in columns and any(cursor.at("interval", field) for field in _INTERVAL_FIELDS):
            raise unsupported("a cast to an interval with fields", "Cast to interval, and use date_trunc.")
        if cursor.key in _TIMES:
            yield from _precision(cursor, is_column=start in columns)
            continue
        word = cursor.choose("varchar", "character", "char", "bpchar", "decimal", "dec")
        is_varying = word == "varchar" or cursor.accept("varying")
        size = cursor.group().strip() if word and cursor.at("(") else ""
        if word in ("decimal", "dec"):
            spelling = "" if size else WIDE_DECIMAL
        elif is_varying:
            spelling = f"{VARCHAR}({size})" if size.isdecimal() and start in columns else ""
        else:
            is_sized = size.isdecimal() or (word in ("character", "char") and not size)
            spelling = f"{CHAR}({size or 1})" if is_sized else ""
        if spelling:
            yield Edit.of(tokens[start], tokens[cursor.index - 1], spelling)


def _precision(cursor: Cursor, *, is_column: bool) -> Iterator[Edit]:
    """Mark a type such as `timestamp(2)`, or refuse a column whose precision would not be kept."""
    first = cursor.tokens[cursor.index]
    name, digits = read_time_type(cursor)
    if digits is None or (is_column and name == "timestamp" and digits in (0, 3)):  # DuckDB has those two.
        return
    last, is_array = cursor.tokens[cursor.index - 1], cursor.at("[")
    if is_column and (is_array or not name.startswith("timestamp")):
        raise unsupported(f"a column of type {name}({digits}){'[]' * is_array}", "Leave the precision out.")
    if not is_array:
        spelling = rounded_timestamp(name, digits) if is_column else f"{quote_name(name + ROUNDED)}({digits})"
        yield Edit.of(first, last, spelling)


def _calls(tokens: list[Token]) -> Iterator[Edit]:
    for opening, closing in bracket_partners(tokens).items():
        if not 0 < opening < closing < len(tokens):
            continue
        name = tokens[opening - 1]
        is_qualified = tokens[opening - 2].key == "." and tokens[opening - 3].key != "pg_catalog"
        # DuckDB reads `date(x)` as a cast, which matters only for the name of a result column.
        is_item = tokens[opening - 2].key in ("select", "distinct", ",")
        is_date = name.key == "date" and is_item and all(x.key in (",", "from", ")") for x in tokens[closing + 1 :][:1])
        if is_date or (name.key in _AMBIGUOUS_CALLS and not is_qualified):
            yield Edit.of(name, name, quote_name(name.key + CALLED))
        elif (
            name.key in ("bernoulli", "system") and tokens[opening - 2].key == "tablesample" and closing == opening + 2
        ):
            yield Edit.of(tokens[closing], tokens[closing], " PERCENT)")
        elif name.key == "extract" and opening + 2 < closing and tokens[opening + 2].key == "from":
            yield Edit.of(name, tokens[opening + 2], f'"extract"({quote_text(tokens[opening + 1].value)},')
