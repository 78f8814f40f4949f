"""Resolving the names in an expression to the columns of a block's sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import fold
from millpond_engine.analysis.usage import outer_references
from millpond_engine.rewrite.block import AGGREGATE, Mismatch
from millpond_engine.rewrite.shapes import Sealed
from millpond_engine.slices import SLICE_MACROS
from millpond_engine.syntax import make, tree
from millpond_engine.syntax.functions import CLOCK_WORDS, Builtin, builtin
from millpond_engine.syntax.tree import Node

_NAMED_AFTER_ARGUMENTS = frozenset({"struct_pack", "struct_insert", "struct_update", "union_value", "alias"})
_PLAIN_STAR = frozenset({"class", "type", "query_location", "query_location_length", "relation_name", "exclude_list"})


@dataclass(frozen=True)
class Field:
    """A column that a FROM clause offers. The right-hand copy of a USING column `needs_table`."""

    table: str
    name: str
    value: Node
    needs_table: bool = False


@dataclass(frozen=True)
class Scope:
    """A name is a lambda's parameter, or else a field, or else an alias of the select list.

    An alias in `overriding` wins over a field outside aggregates, as in HAVING; None there means that it is unclear.
    """

    connection: DuckDBPyConnection
    fields: list[Field]
    aliases: Mapping[str, Node | None] = field(default_factory=dict)
    overriding: Mapping[str, Node | None] = field(default_factory=dict)
    parameters: frozenset[str] = frozenset()

    def resolve(self, expression: Node) -> Node:
        resolved: Node = tree.transform(expression, self._replace)
        return resolved

    def find(self, parts: Sequence[str]) -> Node | None:
        first, second = fold(parts[0]), fold(parts[1]) if len(parts) > 1 else None
        if qualified := [each.value for each in self.fields if (each.table, fold(each.name)) == (first, second)]:
            return make.extract(_only(qualified, parts), parts[2:])
        found: list[Node | None] = [
            each.value for each in self.fields if fold(each.name) == first and not each.needs_table
        ]
        if first in self.overriding:
            found = [self.overriding[first]]
        elif not found and first in self.aliases and all(each.table != first for each in self.fields):
            found = [self.aliases[first]]
        return make.extract(_only(found, parts), parts[1:]) if found else None

    def star(self, node: Node) -> list[Field]:
        if any(value and key not in _PLAIN_STAR for key, value in node.items()):
            raise Mismatch("it uses COLUMNS, or * with REPLACE or RENAME")
        table, excluded = fold(node["relation_name"]), {fold(name) for name in node["exclude_list"]}
        fields = [each for each in self.fields if (each.table == table if table else not each.needs_table)]
        if not fields:
            raise Mismatch("it expands a struct with *")
        return [each for each in fields if fold(each.name) not in excluded]

    def _replace(self, node: Node) -> Node | None:
        if bound := tree.lambda_parameters(node):
            return node | {"expr": replace(self, parameters=self.parameters | bound).resolve(node["expr"])}
        match node["class"]:
            case "COLUMN_REF":
                return self._column(node)
            case "FUNCTION":
                return self._function(node)
            case "SUBQUERY":
                return self._subquery(node)
            case "STAR" | "POSITIONAL_REFERENCE":
                raise Mismatch("it uses * or a column's position inside an expression")
        return None

    def _column(self, node: Node) -> Node:
        parts = node["column_names"]
        if fold(parts[0]) in self.parameters and all(each.table != fold(parts[0]) for each in self.fields):
            return node
        if found := self.find(parts):
            return found | {"alias": node["alias"]}
        if len(parts) == 1 and fold(parts[0]) in CLOCK_WORDS:
            return node
        raise Mismatch(f"{'.'.join(parts)} is not a column of its FROM clause")

    def _function(self, node: Node) -> Node:
        *qualifiers, name = map(fold, tree.path_of(node))
        traits = Builtin() if name in SLICE_MACROS else builtin(self.connection, name)
        is_method = qualifiers not in ([], ["system", "main"])
        takes_names = name in _NAMED_AFTER_ARGUMENTS and not all(each["name"] for each in node["arguments"])
        if traits.unnests or is_method or takes_names:
            raise Mismatch(f"it calls {'.'.join(tree.path_of(node))}()")
        scope = replace(self, overriding={}) if traits.aggregate else self
        call: Node = {key: tree.transform(value, scope._replace) for key, value in node.items()}
        tree.set_path(call, [name])
        if name == "count" and not call["distinct"] and _counts_rows(call):
            call = make.renamed(call, "count_star") | {"arguments": []}
        return call | {AGGREGATE: True} if traits.aggregate else call

    def _subquery(self, node: Node) -> Node:
        """`outer` lists what the subquery may take from this block, so that it is part of the shape."""
        references = sorted(outer_references(node))
        outer = [{"name": ".".join(parts), "value": self.find(parts)} for parts in references]
        tables = {each.table for each in self.fields}
        if any(parts[0] in tables and not each["value"] for parts, each in zip(references, outer, strict=True)):
            raise Mismatch("a subquery uses a whole row")
        sealed = Sealed(node["subquery"]["node"], is_self_contained=not references)
        return node | {"subquery": sealed, "outer": outer, "child": node["child"] and self.resolve(node["child"])}


def _only(found: Sequence[Node | None], parts: Sequence[str]) -> Node:
    if len(found) > 1 or found[0] is None:
        raise Mismatch(f"the name {'.'.join(parts)} has several meanings")
    return found[0]


def _counts_rows(call: Node) -> bool:
    return all(each["expression"].get("literal", {}).get("kind") == "INTEGER" for each in call["arguments"])
