"""Which expressions can be evaluated over an envelope's rows, and how to do so without raising."""

from collections.abc import Iterator

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import fold
from millpond_engine.partitions import syntax
from millpond_engine.partitions.tracing.model import Scope, Untraceable
from millpond_engine.slices import SLICE_MACROS
from millpond_engine.syntax import parser, tree
from millpond_engine.syntax.functions import Builtin, builtin
from millpond_engine.syntax.tree import Node

_NEED_OTHER_ROWS = ("WINDOW", "SUBQUERY")
_NEVER_RAISE = ("COLUMN_REF", "CONSTANT", "COMPARISON", "CONJUNCTION", "BETWEEN")


class Expressions:
    """An envelope holds rows that the query never met, such as a deleted row joined to a new one.

    `may_raise` says that an expression was written which cannot be guarded against them, and `is_relaxed` that a
    condition was left out.
    """

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._connection = connection
        self.may_raise = False
        self.is_relaxed = False

    def is_known(self, expression: Node, scope: Scope) -> bool:
        parts = list(tree.parts_of(expression))
        if any(part["class"] in ("STAR", "POSITIONAL_REFERENCE") for part in parts):
            raise Untraceable("COLUMNS or a column's number")
        needs_other_rows = any(
            part["class"] in _NEED_OTHER_ROWS or part["type"] == "GROUPING_FUNCTION" for part in parts
        )
        return not (needs_other_rows or self.aggregates(expression)) and all(map(scope.knows, references(expression)))

    def aggregates(self, value: object) -> bool:
        return any(each.aggregate for each in self._traits(value))

    def unnests(self, value: object) -> bool:
        return any(each.unnests for each in self._traits(value))

    def text(self, expression: Node) -> str:
        return parser.render_expression(self._connection, expression)

    def guarded(self, expression: Node) -> str:
        """NULL where it would raise: the query cannot have returned a row that it raises on."""
        if expression["class"] == "COMPARISON":
            return self.text(expression | {side: self._tried(expression[side]) for side in ("left", "right")})
        return self.text(self._tried(expression))

    def conditions(self, condition: Node | None, scope: Scope) -> tuple[list[str], bool]:
        """The terms of a conjunction that can be evaluated, and whether that is all of them."""
        terms = syntax.conjuncts(condition)
        kept = [self.guarded(term) for term in terms if self.is_known(term, scope)]
        self.is_relaxed |= len(kept) < len(terms)
        return kept, len(kept) == len(terms)

    def _tried(self, expression: Node) -> Node:
        """TRY cannot hold unnest, nor error(), which the slices call on a bad width."""
        is_safe = all(part["class"] in _NEVER_RAISE for part in tree.parts_of(expression))
        if is_safe or not any(references(expression)):
            return expression
        if _function_of(expression) in SLICE_MACROS:
            arguments = [each | {"expression": self._tried(each["expression"])} for each in expression["arguments"]]
            return expression | {"arguments": arguments}
        functions = set(map(_function_of, tree.parts_of(expression)))
        if self.unnests(expression) or not functions.isdisjoint({"error", *SLICE_MACROS}):
            self.may_raise = True
            return expression
        return {"class": "OPERATOR", "type": "OPERATOR_TRY", "alias": "", "children": [expression | {"alias": ""}]}

    def _traits(self, value: object) -> Iterator[Builtin]:
        for call in syntax.of_class(value, "FUNCTION"):
            yield builtin(self._connection, _function_of(call))


def references(node: Node) -> Iterator[list[str]]:
    for part in tree.walk(node):
        if part.get("class") == "COLUMN_REF":
            yield part["column_names"]
        elif part.get("class") == "FUNCTION" and len(path := tree.path_of(part)) > 1:
            yield path[:-1]  # `name.lower()`


def _function_of(expression: Node) -> str:
    return fold(tree.path_of(expression)[-1]) if expression["class"] == "FUNCTION" else ""
