"""Tells jsonb from json and char(n) from text, by following a value back to its cast or its column.

Each pair is one type to DuckDB's binder. An answer holds only for a value that the binder says has that type.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from millpond_dialect.postgres.declared import JSONB
from millpond_dialect.quoting import fold
from millpond_engine.query.postgres.relations import Relations
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

Traced = Sequence[tuple[str, str]]
"""The folded name of each column, and its declared type if that is the one that is traced, or else ""."""

# These return one of their arguments, a part of one, or a list or struct of them.
_PASSING_FUNCTIONS = frozenset(
    {"if", "nullif", "ifnull", "greatest", "least", "min", "max", "first", "last", "any_value", "arg_min", "arg_max"}
    | {"lag", "lead", "first_value", "last_value", "nth_value", "list", "array_agg", "unnest", "flatten", "struct_pack"}
    | {"list_value", "list_concat", "list_append", "list_prepend", "list_filter", "array_append", "array_prepend"}
)
_PASSING_FIRST = ("nullif", "nth_value", "arg_min", "arg_max", "list_filter")
_PASSING_OPERATORS = frozenset(
    {"OPERATOR_COALESCE", "ARRAY_CONSTRUCTOR", "ARRAY_EXTRACT", "ARRAY_SLICE", "STRUCT_EXTRACT"}
)


def is_type(type_node: Node, declared: str) -> bool:
    """Return whether the type in a cast is JSONB or CHAR, whichever is given, or an array of it."""
    while type_node["type_name"] == "list":
        type_node = type_node["children"][0]
    return ".".join(tree.path_of(type_node)) == declared.replace('"', "")


def _spelled(type_node: Node, declared: str) -> str:
    if not is_type(type_node, declared):
        return ""
    lengths = [length for part in tree.walk(type_node) if "class" in part and (length := tree.integer_of(part))]
    return f"{declared}({lengths[0]})" if lengths else declared


@dataclass(frozen=True)
class Tracer:
    """Traces the type `declared` at one place in a query. `sources` are the FROM clauses in reach, innermost last.

    A choice among values has the type if one of them does, or if it `is_strict`, only if all have just the same.
    """

    relations: Relations
    declared: str = JSONB
    sources: tuple[Node, ...] = ()
    ctes: tuple[Node, ...] = ()
    is_strict: bool = False

    def within(self, source: Node | None, ctes: Sequence[Node] = ()) -> "Tracer":
        return replace(self, sources=(*self.sources, source) if source else self.sources, ctes=(*self.ctes, *ctes))

    def has_type(self, node: Node) -> bool:
        return bool(self.type_of(node))

    def type_of(self, node: Node) -> str:
        """Return the declared type of a value, with its length, or "" if it is not the one that is traced."""
        match node["class"]:
            case "CAST":
                return _spelled(node["type_expr"], self.declared)
            case "COLUMN_REF":
                return self._column(*map(fold, ["", *node["column_names"]][-2:]))
            case "SUBQUERY":
                return self._one(each for _, each in self.results(node["subquery"]["node"])[:1])
            case "POSITIONAL_REFERENCE" if self.sources:
                return self._one(each for _, each in self._starred("")[node["index"] - 1 :][:1])
        return self._among(_passed_on(node))

    def _among(self, values: Iterable[Node]) -> str:
        return self._one(self.type_of(each) for each in values if tree.literal_kind(each) != "NULL_LITERAL")

    def _one(self, types: Iterable[str]) -> str:
        if not self.is_strict:
            return next(filter(None, types), "")
        distinct = {each.rstrip("[]") for each in types}
        return distinct.pop() if len(distinct) == 1 else ""

    def results(self, query: Node) -> Traced:
        """Return a query's columns, as far as they can be told."""
        inner = self.within(None, tree.ctes_of(query))
        if query["type"] == "SET_OPERATION_NODE":
            branches = [inner.results(each) for each in query["children"]]
            return [
                (name, self._one(each[at][1] for each in branches if at < len(each)))
                for at, (name, _) in enumerate(branches[0])
            ]
        if query["type"] == "RECURSIVE_CTE_NODE":
            return inner.results(query["left"])
        inner = inner.within(query.get("from_table") if "select_list" in query else written_table(query))
        found: list[tuple[str, str]] = []
        for item in query.get("select_list") or query.get("returning_list", ()):
            if item["class"] == "STAR":
                found += inner._starred(fold(item.get("relation_name", "")))
            else:
                found.append((fold(item["alias"] or item.get("column_names", [""])[-1]), inner.type_of(item)))
        return found

    def _starred(self, table: str) -> Traced:
        outer = replace(self, sources=self.sources[:-1])
        return outer._joined(self.sources[-1], table) if self.sources else []

    def _column(self, table: str, name: str) -> str:
        if not self.sources:
            return ""
        types = [declared for column, declared in self._starred(table) if column == name]
        return self._one(types) if types else replace(self, sources=self.sources[:-1])._column(table, name)

    def _joined(self, item: Node, table: str) -> Traced:
        """Return the columns of a FROM clause, or only of its item that is called `table`."""
        if item["type"] == "JOIN":
            return [*self._joined(item["left"], table), *self.within(item["left"])._joined(item["right"], table)]
        if item["type"] == "EMPTY" or table not in ("", fold(tree.alias_of(item))):
            return []
        return _renamed(self._item(item), item.get("column_name_alias", ()))

    def _item(self, item: Node) -> Traced:
        match item["type"]:
            case "SUBQUERY":
                return self.results(item["subquery"]["node"])
            case "EXPRESSION_LIST":
                columns = zip(*item["values"], strict=False)
                return [(f"col{at}", self._among(column)) for at, column in enumerate(columns)]
            case "TABLE_FUNCTION":
                return [(tree.function_of(item["function"]), self.type_of(item["function"]))]
            case "BASE_TABLE":
                path = tree.path_of(item)
                for at, entry in reversed(list(enumerate(self.ctes))):
                    if list(map(fold, path)) == [fold(entry["key"])]:
                        columns_of_body = replace(self, ctes=self.ctes[:at]).results(entry["value"]["query_node"])
                        return _renamed(columns_of_body, entry["value"]["aliases"])
                return [(fold(x.name), x.declared * x.declared.startswith(self.declared)) for x in self.relations(path)]
        return []


def _passed_on(node: Node) -> list[Node]:
    """Return the parts of an expression whose values it may return."""
    function = tree.function_of(node)
    if node["class"] == "CASE":
        return [*(each["then_expr"] for each in node["case_checks"]), node["else_expr"]]
    if function in ("invoke", "list_transform"):
        return [each["expr"] for each in tree.arguments_of(node) if each["class"] == "LAMBDA"]
    if function in _PASSING_FUNCTIONS:
        return tree.arguments_of(node)[: 1 if function in _PASSING_FIRST else None]
    if node["type"] in _PASSING_OPERATORS:
        return list(node["children"][: 1 if node["type"].endswith(("EXTRACT", "SLICE")) else None])
    return []


def written_table(query: Node) -> Node:
    """Return the table of an INSERT, UPDATE or DELETE that is the body of a CTE."""
    if "select_statement" in query:
        return query.get("table_ref") or make.table(tree.path_of(query))
    table: Node = query["table"]
    return table


def _renamed(columns: Traced, names: Sequence[str]) -> Traced:
    return [(fold(names[at]) if at < len(names) else name, type_) for at, (name, type_) in enumerate(columns)]
