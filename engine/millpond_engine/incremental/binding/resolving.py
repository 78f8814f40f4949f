"""Replaces the names in an expression with the plan's columns, and binds its subqueries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from millpond_dialect.quoting import fold
from millpond_engine.incremental.binding import determinism, syntax
from millpond_engine.incremental.binding.context import Context, Definitions
from millpond_engine.incremental.binding.scope import Scope
from millpond_engine.incremental.interface import Unsupported
from millpond_engine.syntax import make, tree
from millpond_engine.syntax.functions import builtin
from millpond_engine.syntax.tree import Node

_NAMES_ITS_ARGUMENTS = ("struct_pack", "union_value")
_TEXT = ("varchar", "text", "string", "char", "bpchar", "nvarchar")
_SYSTEM_SCHEMAS = ("main", "system", "pg_catalog", "temp")
_REFUSED = {"STAR": "* in this position", "PARAMETER": "a parameter", "DEFAULT": "DEFAULT"}
Parameters = Mapping[str, str]
"""The plan's name for each lambda parameter in reach."""


@dataclass
class Resolver:
    """For the expressions of one SELECT. A subquery that it repeats is bound once."""

    context: Context
    scope: Scope
    definitions: Definitions
    _subqueries: list[tuple[Node, int]] = field(default_factory=list)

    def __call__(self, node: Node) -> Node:
        return self._resolve(node, {})

    def is_aggregate(self, node: Node) -> bool:
        return node["class"] == "FUNCTION" and builtin(self.context.connection, syntax.function_of(node)).aggregate

    def _resolve(self, node: Node, parameters: Parameters) -> Node:
        kind = node["class"]
        if kind == "TYPE":
            return node
        if kind in _REFUSED:
            raise Unsupported(_REFUSED[kind])
        rules: dict[str, Callable[[Node, Parameters], Node]] = {
            syntax.FIELD: lambda node, _: node["value"],
            "COLUMN_REF": self._column,
            "POSITIONAL_REFERENCE": self._position,
            "CAST": self._cast,
            "LAMBDA": self._lambda,
            "FUNCTION": self._function,
            "WINDOW": self._window,
            "SUBQUERY": self._subquery,
        }
        return {**rules.get(kind, self._inside)(node, parameters), "alias": ""}

    def _inside(self, node: Node, parameters: Parameters) -> Node:
        return syntax.inside(node, lambda part: self._resolve(part, parameters))

    def _lookup(self, path: list[str], parameters: Parameters) -> Node | None:
        if fold(path[0]) in parameters:
            return syntax.extract(make.column(parameters[fold(path[0])]), path[1:])
        return self.scope.resolve(path)

    def _column(self, node: Node, parameters: Parameters) -> Node:
        if (found := self._lookup(node["column_names"], parameters)) is None:
            raise Unsupported(f'the reference "{".".join(node["column_names"])}"')
        return found

    def _position(self, node: Node, _: Parameters) -> Node:
        if not 0 < node["index"] <= len(self.scope.fields):
            raise Unsupported("a positional reference to an outer query")
        return self.scope.fields[int(node["index"]) - 1].value

    def _cast(self, node: Node, parameters: Parameters) -> Node:
        """If a column holds only 'nan' and '-nan', DuckDB takes their texts for one, and may cut the longer short."""
        resolved = self._inside(node, parameters)
        column = self.context.columns.get(syntax.name_of(resolved["child"]) or "")
        if column and column.type in ("FLOAT", "DOUBLE") and fold(tree.path_of(node["type_expr"])[-1]) in _TEXT:
            boxed = make.call("list_value", resolved["child"])  # which hides its statistics
            resolved["child"] = make.call("list_extract", boxed, syntax.constant("INTEGER", "1"))
        return resolved

    def _lambda(self, node: Node, parameters: Parameters) -> Node:
        if node["syntax_type"] != "SINGLE_ARROW":  # which is JSON's operator
            declared = (part["column_names"][0] for part in tree.walk(node["lhs"]) if "column_names" in part)
            parameters = {**parameters, **{fold(name): f"p_{fold(name).encode().hex()}" for name in declared}}
        return self._inside(node, parameters)

    def _function(self, node: Node, parameters: Parameters) -> Node:
        *prefix, name = tree.path_of(node)
        if fold(name) == "alias" or node.get("export_state"):
            raise Unsupported("alias()" if fold(name) == "alias" else "EXPORT_STATE")
        resolved = self._inside(determinism.with_sorted_list(node), parameters)
        if fold(name) in _NAMES_ITS_ARGUMENTS:
            for argument, original in zip(resolved["arguments"], syntax.arguments_of(node), strict=True):
                argument["name"] = argument["name"] or original["alias"] or original.get("column_names", [""])[-1]
        if prefix and fold(prefix[0]) not in _SYSTEM_SCHEMAS:  # `x.lower()` is `lower(x)`
            receiver = {"name": "", "expression": self._column(make.column(*prefix), parameters)}
            resolved |= {"arguments": [receiver, *resolved["arguments"]], "schema": "", "catalog": ""}
            tree.set_path(resolved, [name])
        if self.is_aggregate(node):
            determinism.check_aggregate(resolved)
            resolved[syntax.AGGREGATE] = True
        return resolved

    def _window(self, node: Node, parameters: Parameters) -> Node:
        determinism.check_window(node)
        return self._inside(node, parameters)

    def _subquery(self, node: Node, parameters: Parameters) -> Node:
        query = node["subquery"]["node"]
        if node["subquery_type"] == "EXISTS":
            query = determinism.without_idle_limit(query)
        written = node | {"alias": ""}
        index = next((index for known, index in self._subqueries if known == written), None)
        if index is None:
            relation = self.context.bind_query(self.context, query, self.scope, self.definitions)
            index = len(self.context.subqueries)
            self.context.subqueries.append(relation)
            self._subqueries.append((written, index))
        return self._inside(node | {"subquery": index}, parameters)
