"""Gives DuckDB's functions the pattern and the options of a regular expression that was written for PostgreSQL."""

import re

from millpond_dialect.postgres.regexps import Pattern
from millpond_dialect.quoting import quote_text
from millpond_engine.query.postgres.markers import CALLED
from millpond_engine.query.postgres.nodes import bare, called, constant_text, sql, unsupported, with_arguments
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

_ESCAPES = {r"\b": r"\x08", r"\y": r"\b", r"\m": r"\b", r"\M": r"\b", r"\B": r"\x5c", r"\Y": r"\B", r"\Z": r"\z"}
_ESCAPES |= {"[[:<:]]": r"\b", "[[:>:]]": r"\b"}
_TESTING = ("regexp_matches", "regexp_like")
_REPEATING = ("regexp_count", "regexp_split_to_array", "regexp_split_to_table")
_EXTRACTING = ("_substring_matching", "regexp_matches" + CALLED, "regexp_match", "regexp_replace", "regexp_substr")


def with_duckdb_pattern(call: Node) -> Node:
    """Return a call whose pattern means to DuckDB what the given one means to PostgreSQL, or else raise 0A000."""
    function = called(call)
    if function not in (*_TESTING, *_REPEATING, *_EXTRACTING) or len(call["arguments"]) < 2:
        return call
    text, pattern, *rest = tree.arguments_of(call)
    if (constant := tree.text_of(bare(pattern))) is None:
        return with_arguments(call, text, _with_escapes(pattern), *rest)
    respelled = re.sub(r"\\.|\[\[:[<>]:\]\]", lambda escape: _ESCAPES.get(escape[0], escape[0]), constant)
    if function not in _TESTING:
        respelled = _with_same_matches(function, respelled, [tree.text_of(bare(each)) for each in rest])
    return call if respelled == constant else with_arguments(call, text, make.constant(respelled), *rest)


def _with_escapes(pattern: Node) -> Node:
    expression = r"replace(x, '\\', '\x5c')"
    for escape, meaning in _ESCAPES.items():
        expression = f"replace({expression}, {quote_text(escape)}, {quote_text(meaning)})"
    return sql(expression, x=pattern)


def _with_same_matches(function: str, text: str, rest: list[str | None]) -> str:
    replacement, flags = (rest[0], rest[1:]) if function == "regexp_replace" and rest else (None, rest)
    chosen = "".join(filter(None, flags))
    if (pattern := Pattern.read(text, ignores_case="i" in chosen)) is None:
        return text
    if not pattern.has_same_matches():
        hint = "Put longer alternatives first, and do not mix greedy quantifiers with lazy ones."
        raise unsupported("a regular expression whose first match may not be the one that PostgreSQL prefers", hint)
    if (function in _REPEATING or "g" in chosen) and replacement != "" and pattern.may_match_nothing_after_a_match():
        raise unsupported("repeating a regular expression that can match an empty string", "Use + instead of *.")
    return pattern.text


def options(call: Node) -> Node:
    """Return DuckDB's options for PostgreSQL's, without those in the call's second argument.

    In PostgreSQL a dot matches a line break, which DuckDB's option `s` allows.
    """
    flags, *dropped = (constant_text(each, "an option of a regular expression") for each in tree.arguments_of(call))
    if flags.strip("gic"):
        raise unsupported("an option of a regular expression other than g, i and c")
    return make.constant("s" + "".join(flag for flag in flags if flag not in dropped))
