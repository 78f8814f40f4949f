"""Gives DuckDB's functions the pattern and the options of a regular expression that was written for PostgreSQL."""

import re
from functools import lru_cache, partial

from millpond_dialect.postgres.regexps import Pattern, with_longest_first
from millpond_dialect.quoting import quote_text
from millpond_engine.query.postgres.calls import inline
from millpond_engine.query.postgres.markers import CALLED
from millpond_engine.query.postgres.nodes import bare, called, cast, constant_text, sql, unsupported, with_arguments
from millpond_engine.query.postgres.types import Scope, typed
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

_ESCAPES = {r"\b": r"\x08", r"\y": r"\b", r"\m": r"\b", r"\M": r"\b", r"\B": r"\x5c", r"\Y": r"\B", r"\Z": r"\z"}
_ESCAPES |= {"[[:<:]]": r"\b", "[[:>:]]": r"\b"}
_TESTING = ("regexp_matches", "regexp_like")
_REPEATING = ("regexp_count", "regexp_split_to_array", "regexp_split_to_table")
_EXTRACTING = ("_substring_matching", "regexp_matches" + CALLED, "regexp_match", "regexp_replace", "regexp_substr")


def with_duckdb_pattern(call: Node, scope: Scope) -> Node:
    """Return a call whose pattern means to DuckDB what the given one means to PostgreSQL, or else raise 0A000.

    A parameter's value is checked when it arrives. A pattern that is computed is not checked.
    """
    function = called(call)
    if function not in (*_TESTING, *_REPEATING, *_EXTRACTING) or len(call["arguments"]) < 2:
        return call
    text, pattern, *rest = tree.arguments_of(call)
    check = partial(_require_same_matches, function, [tree.text_of(bare(each)) for each in rest])
    if (constant := tree.text_of(bare(pattern))) is None:
        if bare(pattern)["class"] == "PARAMETER" and function not in _TESTING:
            scope.parameter_checks.append((bare(pattern)["identifier"], lambda value: check(_respelled(value))))
        return with_arguments(call, text, _with_escapes(pattern), *rest)
    respelled = _respelled(constant)
    if function not in _TESTING:
        check(respelled := with_longest_first(respelled))
    return call if respelled == constant else with_arguments(call, text, make.constant(respelled), *rest)


def with_duckdb_patterns(call: Node, scope: Scope) -> Node | None:
    """Translate `~ ANY` and its like, whose second operand is an array of patterns."""
    text, patterns = tree.arguments_of(call)
    each = _with_escapes(make.column("_pattern"))
    respelled = sql("list_transform(x, lambda _pattern: y)", x=scope.rewrite(cast(patterns, "TEXT[]")), y=each)
    return inline(with_arguments(call, text, typed(respelled, "VARCHAR[]")), scope, only_added=False)


def _respelled(pattern: str) -> str:
    return re.sub(r"\\.|\[\[:[<>]:\]\]", lambda escape: _ESCAPES.get(escape[0], escape[0]), pattern)


def _with_escapes(pattern: Node) -> Node:
    expression = r"replace(x, '\\', '\x5c')"
    for escape, meaning in _ESCAPES.items():
        expression = f"replace({expression}, {quote_text(escape)}, {quote_text(meaning)})"
    return sql(expression, x=pattern)


def _require_same_matches(function: str, rest: list[str | None], text: str) -> None:
    replacement, flags = (rest[0], rest[1:]) if function == "regexp_replace" and rest else (None, rest)
    chosen = "".join(filter(None, flags))
    if (pattern := _read(text, "i" in chosen)) is None:
        return
    if not pattern.has_same_matches:
        hint = "Put longer alternatives first, and do not mix greedy quantifiers with lazy ones."
        raise unsupported("a regular expression whose first match may not be the one that PostgreSQL prefers", hint)
    if (function in _REPEATING or "g" in chosen) and replacement != "" and pattern.may_match_nothing_after_a_match():
        raise unsupported("repeating a regular expression that can match an empty string", "Use + instead of *.")


@lru_cache(256)
def _read(text: str, ignores_case: bool) -> Pattern | None:
    return Pattern.read(text, ignores_case=ignores_case)


def options(call: Node) -> Node:
    """Return DuckDB's options for PostgreSQL's, without those in the call's second argument.

    In PostgreSQL a dot matches a line break, which DuckDB's option `s` allows.
    """
    flags, *dropped = (constant_text(each, "an option of a regular expression") for each in tree.arguments_of(call))
    if flags.strip("gic"):
        raise unsupported("an option of a regular expression other than g, i and c")
    return make.constant("s" + "".join(flag for flag in flags if flag not in dropped))
