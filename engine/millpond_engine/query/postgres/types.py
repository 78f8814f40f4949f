"""Finds the type of an expression by asking DuckDB's binder, so that no typing rule is written again here."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.declared import CHAR, JSONB, length_limit
from millpond_dialect.quoting import fold
from millpond_engine.query.postgres.nodes import cast, sql, unsupported
from millpond_engine.query.postgres.relations import Relations
from millpond_engine.query.postgres.tracing import Tracer
from millpond_engine.query.syntax import make, parser, tree
from millpond_engine.query.syntax.tree import Node

Columns = Sequence[tuple[str, str]]
Describe = Callable[[str], Columns]
"""Returns the name and DuckDB's type of each column of a query, without running it."""

ParameterCheck = tuple[str, Callable[[str], None]]
"""A parameter's number, and a function that raises an error if the translation is wrong for that text as its value."""

UNKNOWN = "unknown"
"""The type of a string constant, NULL or an undeclared parameter, which takes the type that its place calls for."""
OPAQUE = "opaque"
"""The type of what the binder cannot describe alone, such as a lambda's parameter or a name that does not exist."""

TIME_KINDS = ("date", "time", "timestamp", "timestamptz")

_TYPE = "known_type"
_DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)")
_DIGITS = {"TINYINT": 3, "UTINYINT": 3, "SMALLINT": 5, "USMALLINT": 5, "INTEGER": 10, "UINTEGER": 10, "BIGINT": 19}
_WIDE_DIGITS = {"UBIGINT": 20, "HUGEINT": 38, "UHUGEINT": 38}
_KINDS = {
    **dict.fromkeys(_DIGITS, "int"),
    **dict.fromkeys(_WIDE_DIGITS, "numeric"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "float"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "timestamp"),
    **{name.upper(): name for name in ("date", "time", "interval", "json")},
    JSONB: "json",
    "VARCHAR": "text",
    "BOOLEAN": "bool",
    "BLOB": "bytea",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    UNKNOWN: UNKNOWN,
    OPAQUE: OPAQUE,
}
_WHOLE_WINDOW: Node = {"partitions": [], "orders": [], "start_expr": None, "end_expr": None}
_WHOLE_WINDOW |= {"start": "UNBOUNDED_PRECEDING", "end": "CURRENT_ROW_RANGE"}
_CLOCK = {"current_date": "DATE", "current_timestamp": "TIMESTAMP WITH TIME ZONE", "localtimestamp": "TIMESTAMP"}


@lru_cache(1024)
def kind_of(type_name: str) -> str:
    """Return the family of one of DuckDB's types, by which definitions are chosen: int, numeric, text and so on."""
    if type_name.endswith("]"):
        return "array"
    if type_name.startswith(("STRUCT", "TUPLE")):
        return "record"
    if type_name.startswith("ENUM("):
        return "enum"
    return "numeric" if type_name.startswith("DECIMAL") else _KINDS.get(type_name, "other")


def element_of(type_name: str) -> str:
    return type_name[: type_name.rindex("[")] if type_name.endswith("]") else OPAQUE


def digits_of(type_name: str) -> tuple[int, int]:
    """Return how many digits an integer or decimal type has before the point, and after it."""
    if found := _DECIMAL.fullmatch(type_name):
        return int(found[1]) - int(found[2]), int(found[2])
    if type_name not in _DIGITS | _WIDE_DIGITS:
        raise unsupported("arithmetic on a value whose type cannot be found", "Cast the value.")
    return (_DIGITS | _WIDE_DIGITS)[type_name], 0


def typed(node: Node, type_name: str) -> Node:
    """Return the node with a note of its type."""
    return node | {_TYPE: type_name}


def is_typed(node: Node) -> bool:
    return _TYPE in node


def untyped(value: Any) -> Any:
    """Return a copy of a tree without the notes of its types."""
    if type(value) is dict:
        return {key: untyped(each) for key, each in value.items() if key != _TYPE}
    return [untyped(each) for each in value] if type(value) is list else value


@dataclass
class Scope:
    """What names can mean at one place in a statement: a FROM clause, the CTEs, and whatever encloses them.

    `parameters` has the declared types by number, and `rule` translates one node. `jsonb_parameters` gathers the
    numbers of those that are cast to jsonb, and `parameter_checks` the tests of their values.
    `postgres_name` gives PostgreSQL's name for one of DuckDB's types. `assumed` has each column of `source` whose
    type was asked for, with the answer. `respelled` has DuckDB's spelling of constants, by their kind and text.
    """

    describe: Describe
    parameters: Mapping[str, str]
    rule: "Callable[[Node, Scope], Node]"
    relations: Relations
    postgres_name: Callable[[str], str] = str.lower
    jsonb_parameters: set[int] = field(default_factory=set)
    parameter_checks: list[ParameterCheck] = field(default_factory=list)
    respelled: dict[tuple[str, str], str] = field(default_factory=dict)
    outer: "Scope | None" = None
    source: Node | None = None
    ctes: list[Node] = field(default_factory=list)
    aliases: dict[str, Node] = field(default_factory=dict)
    assumed: dict[tuple[str, ...], str] = field(default_factory=dict)
    _columns: dict[str, Columns] = field(default_factory=dict)

    def inner(self, source: Node | None = None, ctes: Sequence[Node] = ()) -> "Scope":
        source = None if source is None or source["type"] == "EMPTY" else source
        return replace(self, outer=self, source=source, ctes=list(ctes), aliases={}, assumed={}, _columns={})

    @cached_property
    def tracer(self) -> Tracer:
        return (self.outer.tracer if self.outer else Tracer(self.relations)).within(self.source, self.ctes)

    def is_char(self, node: Node) -> bool:
        """Return whether a value is a char(n), whose trailing spaces do not count."""
        return replace(self.tracer, declared=CHAR).has_type(node)

    def padded(self, node: Node) -> Node:
        """Return a char(n) with the trailing spaces that it is stored without, and any other value as it is."""
        width = length_limit(replace(self.tracer, declared=CHAR, is_strict=True).type_of(node))
        return typed(sql(f"rpad(x, {width}, ' ')", x=node), "VARCHAR") if width and self.kind(node) == "text" else node

    def has_cte(self, path: Sequence[str]) -> bool:
        return any([fold(entry["key"])] == list(map(fold, path)) for entry in self.tracer.ctes)

    def rewrite(self, node: Node) -> Node:
        """Return the translation of an expression whose parts are already translated."""
        return self.rule(node, self)

    def kind(self, node: Node) -> str:
        return kind_of(self.type(node))

    def type(self, node: Node) -> str:
        """Return DuckDB's type for an expression that has already been translated."""
        if _TYPE not in node:
            found = self._find_type(node)
            is_jsonb = found.rstrip("[]") == "JSON" and self.tracer.has_type(node)
            node[_TYPE] = found.replace("JSON", JSONB) if is_jsonb else found
        return str(node[_TYPE])

    def columns(self, query: Node) -> Columns:
        """Return the columns of a query that stands in this scope, or none if it cannot be bound."""
        scope: Scope | None = self
        while scope:
            if scope.source or scope.ctes:
                source = make.subquery(query) | {"alias": "__probe"}
                source = cross_join(scope.source, source) if scope.source else source
                query = make.select([make.star() | {"relation_name": "__probe"}], source)
                query["cte_map"] = {"map": scope.ctes}
            scope = scope.outer
        return self._bind(tree.transform(query, self._without_parameter))

    def _bind(self, query: Node) -> Columns:
        try:
            return self.describe(parser.render(untyped(query)))
        except SqlError as error:
            # The statement itself will fail in the same way if it is at fault, with a better message.
            if error.state in (State.QUERY_CANCELED, State.SERIALIZATION_FAILURE) or error.state[:2] in ("08", "58"):
                raise
            return []

    def _without_parameter(self, node: Node) -> Node | None:
        if node["class"] != "PARAMETER":
            return None
        return _placeholder(self.type(node)) | {"alias": node["alias"]}

    def _find_type(self, node: Node) -> str:
        match node["class"]:
            case "CONSTANT" if tree.literal_kind(node) in ("STRING", "NULL_LITERAL"):
                return UNKNOWN
            case "CONSTANT" if (number := tree.integer_of(node)) is not None and abs(number) < 2**31:
                return "INTEGER"
            case "PARAMETER":
                return self.parameters.get(node["identifier"], UNKNOWN)
            case "COLUMN_REF":
                return self._column_type(node)
            case "COMPARISON" | "CONJUNCTION" | "BETWEEN":
                return "BOOLEAN"
            case "CAST":
                return _first_type(self._bind(make.select([node | {"child": sql("error('')")}])))
            case "SUBQUERY":
                is_value = node["subquery_type"] == "SCALAR"
                return _first_type(self.columns(node["subquery"]["node"])) if is_value else "BOOLEAN"
        return _first_type(self._bind(make.select([self._skeleton(node, frozenset())])))

    def _skeleton(self, node: Node, bound: frozenset[str]) -> Node:
        """Return the expression with a placeholder for everything in it that needs the scope to be bound."""
        bound |= tree.lambda_parameters(node)
        if node["class"] == "WINDOW":
            node = node | _WHOLE_WINDOW  # DuckDB refuses a volatile placeholder among a window's keys.

        def placed(part: Node) -> Node | None:
            if part["class"] in ("CONSTANT", "TYPE"):
                return part
            if part["class"] == "COLUMN_REF" and fold(part["column_names"][0]) in bound:
                return part
            if part["class"] in ("COLUMN_REF", "PARAMETER", "SUBQUERY"):
                return _placeholder(self.type(part)) | {"alias": part["alias"]}
            return self._skeleton(part, bound)

        return tree.inside(node, placed)

    def _column_type(self, node: Node) -> str:
        *qualifiers, name = map(fold, node["column_names"])
        scope: Scope | None = self
        while scope:
            if len(qualifiers) < 2 and (found := scope.own_column(qualifiers[0] if qualifiers else "", name)):
                scope.assumed[*qualifiers, name] = found
                return found
            if not qualifiers and name in scope.aliases:
                return scope.type(scope.aliases[name])
            scope = scope.outer
        return _CLOCK.get(name) or _first_type(self.columns(make.select([node])))

    def row_columns(self, node: Node) -> list[str]:
        """Return the columns of the FROM item that an expression names as a whole, or none for any other one."""
        name = fold(tree.name_of(node))
        scope: Scope | None = self
        while name and scope and not scope.own_column("", name):
            if columns := scope.columns_of(name):
                return [column for column, _ in columns]
            scope = scope.outer
        return []

    def own_column(self, table: str, name: str) -> str | None:
        """Return the type of a column of this scope's own FROM clause. `table` may be empty."""
        return next((type_name for column, type_name in self.columns_of(table) if fold(column) == name), None)

    def columns_of(self, table: str) -> Columns:
        """Return the columns of the item of this scope's own FROM clause that has this folded alias, or of all."""
        if not self.source or (table and table not in (fold(tree.alias_of(x)) for x in tree.from_items(self.source))):
            return []
        if table not in self._columns:
            every = make.select([make.star() | {"relation_name": table}], self.source)
            self._columns[table] = self.outer.columns(every) if self.outer else []
        return self._columns[table]


def cross_join(left: Node, right: Node) -> Node:
    return {"type": "JOIN", "alias": "", "left": left, "right": right, "join_type": "INNER", "ref_type": "CROSS"}


def _first_type(columns: Columns) -> str:
    return OPAQUE if not columns else UNKNOWN if columns[0][1] in ('"NULL"', "NULL") else columns[0][1]


def _placeholder(type_name: str) -> Node:
    """Return an expression of this type. It is not a NULL, which the binder would fold along with its caller."""
    if type_name == OPAQUE:
        return make.column("__unbound")
    return make.constant(None) if type_name == UNKNOWN else cast(sql("error('')"), type_name)
