"""From DuckDB's tree of a SELECT to a `Block`."""

from dataclasses import replace

import duckdb
from duckdb import DuckDBPyConnection, _seam

from millpond_dialect.quoting import fold
from millpond_engine.analysis.resolution import columns_of
from millpond_engine.analysis.usage import SOURCE
from millpond_engine.rewrite.block import Block, InnerJoin, Mismatch, OtherJoin, Source, conjuncts, source_column
from millpond_engine.rewrite.clauses import read_clauses
from millpond_engine.rewrite.scope import Field, Scope
from millpond_engine.rewrite.shapes import shape
from millpond_engine.syntax import make, parser, tree
from millpond_engine.syntax.tree import Node

_KEEP_LEFT_ROWS = ("LEFT", "SEMI", "ANTI")
Joined = tuple[InnerJoin, list[Field]]


def read_block(connection: DuckDBPyConnection, query: Node) -> Block:
    """`query` is expanded: it has no plain view or macro."""
    return _Reader(connection).block(query)


class _Reader:
    """A FROM item is `padded` when an outer join may fill its columns with NULL."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.connection = connection
        self.sources: list[Source] = []

    def block(self, query: Node) -> Block:
        if query["type"] != "SELECT_NODE":
            raise Mismatch("it is a set operation")
        rows, fields = self._item(query["from_table"], padded=False)
        return read_clauses(query, Scope(self.connection, fields), self.sources, rows)

    def _item(self, item: Node, padded: bool) -> Joined:
        if item["type"] == "JOIN":
            return self._join(item, padded)
        rows, names, values = self._merged(item, padded) or self._source(item)
        names[: len(item["column_name_alias"])] = item["column_name_alias"]
        table = fold(tree.alias_of(item))
        return rows, [Field(table, name, value) for name, value in zip(names, values, strict=False)]

    def _merged(self, item: Node, padded: bool) -> tuple[InnerJoin, list[str], list[Node]] | None:
        if item["type"] != "SUBQUERY" or item["subquery"]["node"]["cte_map"]["map"]:
            return None
        count = len(self.sources)
        try:
            inner = self.block(item["subquery"]["node"])
            if _can_merge(inner, padded):
                return inner.rows, inner.names, inner.outputs
        except Mismatch:
            pass  # it may still be the very subquery that the view has
        del self.sources[count:]
        return None

    def _source(self, item: Node) -> tuple[InnerJoin, list[str], list[Node]]:
        bare = item | {"alias": "", "column_name_alias": []}
        if item["type"] == "BASE_TABLE" and SOURCE in item:
            columns = item[SOURCE].columns
        elif item["type"] == "SUBQUERY":
            try:
                columns = columns_of(
                    _seam.bind(self.connection, parser.render(self.connection, item["subquery"]["node"]))
                )
            except duckdb.ProgrammingError:
                raise Mismatch("a subquery in FROM refers to something outside it") from None
        else:
            raise Mismatch("it reads something other than tables")
        slot = len(self.sources)
        self.sources.append(Source(shape(bare), bare, columns))
        return InnerJoin([slot]), [each.name for each in columns], [source_column(slot, each) for each in columns]

    def _join(self, join: Node, padded: bool) -> Joined:
        kind, method = join["join_type"], join["ref_type"]
        if method not in ("REGULAR", "CROSS", "NATURAL", "ASOF"):
            raise Mismatch(f"it has a {method} join")
        left, left_fields = self._item(join["left"], padded or kind not in ("INNER", *_KEEP_LEFT_ROWS))
        right, right_fields = self._item(join["right"], padded or kind not in ("INNER", "RIGHT"))
        conditions, right_fields = self._conditions(join, left_fields, right_fields)
        fields = left_fields if kind in ("SEMI", "ANTI") else left_fields + right_fields
        if method == "ASOF":
            return InnerJoin([OtherJoin(f"ASOF {kind}", left, right, conditions)]), fields
        if kind == "INNER":
            return InnerJoin(left.parts + right.parts, left.conditions + right.conditions + conditions), fields
        if kind == "RIGHT":
            kind, left, right = "LEFT", right, left
        if kind in _KEEP_LEFT_ROWS:
            other = OtherJoin(kind, InnerJoin(left.parts), InnerJoin(right.parts), right.conditions + conditions)
            return InnerJoin([other], left.conditions), fields
        return InnerJoin([OtherJoin(kind, left, right, conditions)]), fields

    def _conditions(self, join: Node, left: list[Field], right: list[Field]) -> tuple[list[Node], list[Field]]:
        """Also gives the right side's fields as they are seen after the join."""
        if join["condition"]:
            return conjuncts(Scope(self.connection, left + right).resolve(join["condition"])), right
        shared = [fold(name) for name in join["using_columns"]]
        if join["ref_type"] == "NATURAL":
            shared = sorted({fold(each.name) for each in left} & {fold(each.name) for each in right})
        if shared and (join["join_type"] not in ("INNER", *_KEEP_LEFT_ROWS) or join["ref_type"] == "ASOF"):
            raise Mismatch("it has USING on a right, full or ASOF join")
        sides = {"left": Scope(self.connection, left), "right": Scope(self.connection, right)}
        equal = {"class": "COMPARISON", "type": "COMPARE_EQUAL", "alias": ""}
        conditions = [
            equal | {side: scope.resolve(make.column(name)) for side, scope in sides.items()} for name in shared
        ]
        return conditions, [replace(each, needs_table=True) if fold(each.name) in shared else each for each in right]


def _can_merge(inner: Block, padded: bool) -> bool:
    """A literal would not keep its type once merged, and a padded expression would not be NULL."""
    if inner.keys is not None or inner.modifiers or inner.has_windows:
        return False
    if len({fold(name) for name in inner.names}) < len(inner.names):
        return False
    return all("slot" in each or not (padded or each["class"] in ("CONSTANT", "PARAMETER")) for each in inner.outputs)
