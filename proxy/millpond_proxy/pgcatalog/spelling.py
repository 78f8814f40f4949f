"""PostgreSQL's functions and qualified names, replaced token by token.

`pg_catalog.version()` becomes a call of our macro, `x::pg_catalog.text` becomes `x::text`, and
`a OPERATOR(pg_catalog.~) b COLLATE pg_catalog.default` becomes `a ~ b`.
"""

from collections.abc import Callable, Iterator
from functools import cache

from millpond_dialect.classifying.lexed import lex
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import TokenKind, bracket_partners, dotted
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.api import evaluate
from millpond_proxy.pgcatalog.definitions import FUNCTIONS, physical
from millpond_proxy.pgcatalog.relations import PG_CATALOG, RELATIONS, SCHEMAS, find_relation
from millpond_proxy.pgcatalog.types import REFERENCES

# The functions that any statement may call, and those of them that are written without brackets.
CALLS = frozenset(name for name, function in FUNCTIONS.items() if not function.is_general and name[0] != "_")
USER_WORDS = frozenset({"current_user", "session_user", "current_role"})
# DuckDB answers these well enough, but names the result column differently. `user` is more often a column's name.
LONE_WORDS = frozenset({"user", "current_schema", "current_database", "current_catalog"})

_BARE = USER_WORDS | LONE_WORDS - {"current_database"}
_BEFORE_RELATION = frozenset({"from", "join", "table", "describe", "desc", "summarize"})
_BEFORE_OTHER_NAME = frozenset({"as", "into", "table", "exists", "copy", "::"})
_SEQUENCE_CALLS = frozenset({"nextval", "currval", "setval"})
_AFTER_ITEM = frozenset({",", "from", ";", ")", "", "union", "where", "limit"})
_NAME_COLUMNS = frozenset(
    each.name
    for relation in RELATIONS.values()
    for each in relation.attributes
    if relation.schema == PG_CATALOG and relation.kind == "r" and each.type == "name"
)

# The tokens from the first index up to the second, and the text that replaces them.
Change = tuple[int, int, str]


class Speller:
    """Rewrites one statement's tokens. Each rule yields the changes that start at a given token."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = lex(text).tokens
        self.partners = bracket_partners(self.tokens)
        self._openings = {closing: opening for opening, closing in self.partners.items()}
        self._is_lone_select = self.key(0) == "select" and not any(token.key == "from" for token in self.tokens)

    def key(self, index: int) -> str:
        """Return the key of the token at an index, or an empty string beyond either end."""
        return self.tokens[index].key if 0 <= index < len(self.tokens) else ""

    def for_storing(self) -> str:
        """Return the text for a definition, which outlives the session and so must not name temporary objects."""
        return self._apply(self._sequence_name)

    def for_duckdb(self) -> str:
        """Return the text for a statement that keeps DuckDB's meaning."""
        return self._apply(self._sequence_name, self._relation, self._ordinary_call, self._operator, self._qualifier)

    def for_parser(self) -> str:
        """Return the text for sqlglot to parse as a catalog query."""
        rules = self._sequence_name, self._call, self._operator, self._collation, self._qualifier, self._literal
        return self._apply(*rules, self._ambiguous_type, self._name_subscript)

    def _apply(self, *rules: Callable[[int], Iterator[Change]]) -> str:
        edits: list[Change] = []
        for index in range(len(self.tokens)):
            if not any(first <= index < after for first, after, _ in edits[-2:]):
                edits += next((found for rule in rules if (found := list(rule(index)))), [])
        return apply_edits(self.text, (self._in_text(*edit) for edit in edits))

    def _in_text(self, first: int, after: int, replacement: str) -> Edit:
        end = self.tokens[after - 1].end
        return Edit(self.tokens[first].start if after > first else end, end, replacement)

    def _name(self, index: int) -> tuple[list[str], int]:
        """Return the folded parts of the dotted name that starts here, and the index after it."""
        names = dotted(self.tokens, index)
        after = index + 2 * len(names) - 1
        return ([each.folded for each in names], after) if names and self.key(after) != "." else ([], index)

    def _function(self, index: int) -> tuple[str, int]:
        """Return the name of the system function that is called here, if any, and the index after the name."""
        parts, after = self._name(index)
        if not parts or not set(parts[:-1]) <= set(SCHEMAS) or self._is_defined_at(index, after):
            return "", index
        if self.key(after) != "(":
            return (parts[-1], after) if self.key(index) in _BARE else ("", index)
        if parts[-1] == "current_setting" and self._is_duckdb_setting(after + 1):
            return "", index
        # A function that shares its name with a relation is defined under another.
        return parts[-1] + ("_rows" if f"{parts[-1]}_rows" in FUNCTIONS else ""), after

    def _is_defined_at(self, index: int, after: int) -> bool:
        """Return whether the name is that of an alias, a table or a CTE, which a list of columns may follow."""
        end = self.partners.get(after, after - 1) + 1
        is_cte = self.key(end) == "as" and self.key(end + 1) in ("(", "materialized", "not")
        before_brackets = self.key(self._openings.get(index - 1, 0) - 1)
        is_alias = self.key(index - 1) == ")" and before_brackets not in ("on", "operator")
        return is_cte or is_alias or self.key(index - 1) in _BEFORE_OTHER_NAME or self.key(after) in (":", ":=")

    def _is_duckdb_setting(self, index: int) -> bool:
        return self.key(index).startswith("'") and fold(self.tokens[index].value) in _duckdb_settings()

    def calls_postgresql(self) -> bool:
        names = (self._function(index)[0] for index in range(len(self.tokens)))
        return any(name in CALLS for name in names) or any(token.key == PG_CATALOG for token in self.tokens)

    def _call(self, index: int) -> Iterator[Change]:
        name, after = self._function(index)
        if name in FUNCTIONS:
            yield index, after, physical(name) + ("" if self.key(after) == "(" else "()")
        elif name and self.tokens[after - 1].kind is TokenKind.QUOTED and name.isidentifier():
            yield index, after, name

    def _ordinary_call(self, index: int) -> Iterator[Change]:
        name, after = self._function(index)
        if name not in CALLS and not (name in LONE_WORDS and self._is_lone_select):
            return
        yield from self._call(index)
        end = self.partners[after] + 1 if self.key(after) == "(" else after
        if end <= len(self.tokens) and self.key(end) in _AFTER_ITEM and self._starts_item(index):
            yield end, end, f" AS {quote_name(name)}"

    def _starts_item(self, index: int) -> bool:
        """Return whether one of the expressions that SELECT or RETURNING lists starts here."""
        if self.key(index - 1) not in (",", "select", "returning"):
            return False
        depth = 0
        for token in map(self.tokens.__getitem__, reversed(range(index))):
            depth += (token.key in (")", "]", "}")) - (token.key in ("(", "[", "{"))
            if depth < 0 or (depth == 0 and token.key in ("from", "by", "set", "values", "select", "returning")):
                return depth == 0 and token.key in ("select", "returning")
        return False

    def _relation(self, index: int) -> Iterator[Change]:
        """Rename a catalog relation in `COPY relation TO`, or in a query whose syntax only DuckDB has."""
        parts, after = self._name(index)
        is_source = self.key(index - 1) in _BEFORE_RELATION and self.key(index - 2) not in ("delete", "distinct")
        is_copied = self.key(index - 1) == "copy" and self.key(after) == "to"
        if parts and (is_source or is_copied) and self.key(after) != "(" and (relation := find_relation(parts)):
            yield index, after, physical(relation.key)

    def _sequence_name(self, index: int) -> Iterator[Change]:
        """Drop the cast in `nextval('s'::regclass)`, which is how PostgreSQL shows a default."""
        if self.key(index) == "::" and self.key(index - 3) in _SEQUENCE_CALLS:
            parts, after = self._name(index + 1)
            if parts[-1:] == ["regclass"]:
                yield index, after, ""

    def _operator(self, index: int) -> Iterator[Change]:
        if (self.key(index), self.key(index + 1), self.key(index + 2)) == ("operator", "(", PG_CATALOG):
            close = min(self.partners[index + 1], len(self.tokens) - 1)
            symbol = self.text[self.tokens[index + 2].end : self.tokens[close].start].strip(". ")
            yield index, close + 1, f" {symbol} "

    def _collation(self, index: int) -> Iterator[Change]:
        """Drop a COLLATE clause that asks to compare bytes, which DuckDB does anyway."""
        if self.key(index) == "collate":
            parts, after = self._name(index + 1)
            if parts and parts[-1] in ("default", "c", "posix"):
                yield index, after, ""

    def _qualifier(self, index: int) -> Iterator[Change]:
        """Drop the system schema before the name of a function or a type."""
        if self.key(index + 1) == "." and self.tokens[index].folded in SCHEMAS:
            parts, after = self._name(index)
            is_type = self.key(index - 1) in ("::", "as")
            if len(parts) == 2 and (is_type or (self.key(after) == "(" and self.key(index - 1) != "into")):
                yield index, index + 2, ""

    def _literal(self, index: int) -> Iterator[Change]:
        token = self.tokens[index]
        if token.kind is TokenKind.STRING and token.text[0] in "eE$":
            yield index, index + 1, quote_text(token.value)
        elif token.key in REFERENCES and self.key(index + 1).startswith("'"):
            yield index, index + 2, f"{self.key(index + 1)}::{token.key}"

    def _ambiguous_type(self, index: int) -> Iterator[Change]:
        """Rename the types "char" and decimal, which the parser would take for char and numeric."""
        if self.key(index) == '"char"' and self.key(index - 1) in ("::", ".", "as"):
            yield index, index + 1, "internal_char"
        elif self.key(index) == "decimal" and self.key(index - 1) in ("::", "as") and self.key(index + 1) != "(":
            yield index, index + 1, "internal_decimal"

    def _name_subscript(self, index: int) -> Iterator[Change]:
        """Shift the subscript in `typname[0]`, since the characters of a name are numbered from 0."""
        is_subscript = (self.key(index - 1), self.key(index + 1)) == ("[", "]") and self.key(index).isdecimal()
        if is_subscript and self.key(index - 2) in _NAME_COLUMNS:
            yield index, index + 1, str(int(self.key(index)) + 1)


@cache
def _duckdb_settings() -> frozenset[str]:
    """Return the names of the settings that DuckDB has and PostgreSQL does not."""
    names = evaluate("(SELECT flatten(list([name] || aliases)) FROM duckdb_settings())")
    return frozenset(map(fold, names)) - {"search_path", "timezone"}
