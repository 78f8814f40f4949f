"""Walking a query from its changed tables up to its result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import duckdb
from duckdb import DuckDBPyConnection, _seam

from millpond_dialect.quoting import fold, quote_name
from millpond_engine.analysis.resolution import columns_of
from millpond_engine.names import RESERVED_PREFIX, WEIGHT, Column, Name
from millpond_engine.partitions import syntax
from millpond_engine.partitions.tracing.expressions import Expressions, references
from millpond_engine.partitions.tracing.joins import Join
from millpond_engine.partitions.tracing.model import Envelope, Field, Scope, Untraceable, listed, union
from millpond_engine.partitions.tracing.selects import Select
from millpond_engine.syntax import make, parser, tree
from millpond_engine.syntax.tree import Node

# Each level of nesting repeats the text of those beneath it.
_LONGEST_SQL = 500_000


class Tracer:
    """`deltas` names a relation of signed rows for each changed table. What the `distrusted` held is not known."""

    def __init__(
        self,
        connection: DuckDBPyConnection,
        columns: Mapping[Name, Sequence[Column]],
        deltas: Mapping[Name, str],
        distrusted: Collection[Name],
        prelude: str,
    ) -> None:
        self._connection, self._columns, self._deltas, self._distrusted = connection, columns, deltas, distrusted
        self._prelude = prelude
        self.expressions = Expressions(connection)

    def query(self, query: Node, outer: Scope) -> Envelope | None:
        """None if it reads nothing that changed."""
        if self._is_unchanged(query):
            return None
        if query["type"] == "SET_OPERATION_NODE":
            envelope = self._set_operation(query, outer)
        elif query["cte_map"]["map"]:
            raise Untraceable("a recursive CTE")
        else:
            source = self._source(query["from_table"], outer)
            envelope = Select(self.expressions, self.query, query, source, outer).envelope()
        if sum(map(len, envelope.changed)) > _LONGEST_SQL:
            raise Untraceable("so deeply nested a query")
        return envelope

    def _is_unchanged(self, node: Node) -> bool:
        tables = (_name_of(part) for part in tree.walk(node) if part.get("type") == "BASE_TABLE")
        return not any(table in self._deltas or table in self._distrusted for table in tables)

    def _set_operation(self, query: Node, outer: Scope) -> Envelope:
        """A row of the result comes from a branch, and comes or goes only if it does in one of them."""
        branches = [self.query(each, outer) or self._exact_query(each, outer) for each in query["children"]]
        is_by_name = query["setop_type"] == "UNION_BY_NAME"
        fields: dict[str | int, Field] = {}
        for branch in branches:
            for position, each in enumerate(branch.fields):
                first = fields.setdefault(key := fold(each.name) if is_by_name else position, each)
                fields[key] = replace(first, is_known=first.is_known and each.is_known)
        operator = "UNION ALL BY NAME" if is_by_name else "UNION ALL"
        # The branches that did not change still have a say in the names and the types.
        terms = [union(each.changed) or f"FROM ({each.rows}) LIMIT 0" for each in branches]
        changed = (union(terms, operator),) if any(each.changed for each in branches) else ()
        envelope = Envelope(tuple(fields.values()), union((each.rows for each in branches), operator), changed)
        return (envelope.unknown() if syntax.is_limited(query) else envelope).condensed()

    def _exact_query(self, query: Node, outer: Scope) -> Envelope:
        item = {"type": "SUBQUERY", "alias": "", "column_name_alias": [], "subquery": {"node": query}}
        exact = self._exact(item, outer)
        return replace(exact, rows=f"FROM {exact.rows}")

    def _source(self, source: Node, outer: Scope) -> Envelope:
        if source["type"] == "JOIN":
            return self._join(source, outer)
        if source["type"] == "EMPTY":
            return Envelope((), "(SELECT NULL)", is_exact=True)
        if self._is_unchanged(source):
            return self._exact(source, outer)
        if source["type"] == "BASE_TABLE":
            return _as_item(source, self._table(source))
        inner = self.query(source["subquery"]["node"], outer) if source["type"] == "SUBQUERY" else None
        if inner is None:
            raise Untraceable(f"a {source['type'].lower().replace('_', ' ')}")
        return _as_item(source, inner)

    def _join(self, join: Node, outer: Scope) -> Envelope:
        if join["alias"] or not all(map(self._is_unchanged, syntax.of_class(join["condition"], "SUBQUERY"))):
            raise Untraceable("a join with an alias or a subquery")
        left = self._source(join["left"], outer)
        right = self._source(join["right"], Scope(left.fields, left.rows, outer))
        return Join(self.expressions, join, left, right, outer).envelope()

    def _table(self, source: Node) -> Envelope:
        table = _name_of(source)
        assert table
        fields = tuple(Field(column.name) for column in self._columns[table])
        if table in self._distrusted:
            return Envelope(fields, "").unknown().condensed()
        select = f"SELECT {listed(quote_name(each.name) for each in fields)} FROM"
        changed = f"{select} {self._deltas[table]}"
        return Envelope(fields, f"{select} {table.sql} UNION ALL {changed} WHERE {WEIGHT} < 0", (changed,))

    def _exact(self, item: Node, outer: Scope) -> Envelope:
        """An item that did not change is kept as it is. It may be lateral, and so take columns from `outer`."""
        text = parser.render(self._connection, make.select([make.constant(1)], item)).removeprefix("SELECT 1 FROM ")
        try:
            columns = self._bind(f"FROM {text}")
        except duckdb.BinderException:
            if not all(map(outer.knows, references(item))):
                raise Untraceable("a lateral join on a computed column") from None
            self.expressions.may_raise = True
            columns = self._bind(f"SELECT item.* FROM {', '.join(outer.sources())}, (FROM {text}) AS item")
        alias = tree.alias_of(item)
        return Envelope(tuple(Field(each.name, table=alias) for each in columns), text, is_exact=True)

    def _bind(self, query: str) -> tuple[Column, ...]:
        return columns_of(_seam.bind(self._connection, f"{self._prelude} {query}"))


def _name_of(table: Node) -> Name | None:
    path = tree.path_of(table)
    return Name(*path) if len(path) == 3 else None


def _as_item(item: Node, query: Envelope) -> Envelope:
    """Unknown columns lose their names, so that a USING column can be left out of a join and still mean the other."""
    alias, renames = tree.alias_of(item), item["column_name_alias"]
    names = [*renames, *(each.name for each in query.fields[len(renames) :])]
    fields = tuple(Field(name, each.is_known, alias) for name, each in zip(names, query.fields, strict=False))
    visible = (each.name if each.is_known else f"{RESERVED_PREFIX}_unknown_{n}" for n, each in enumerate(fields))
    suffix = f" AS {quote_name(alias or f'{RESERVED_PREFIX}_{id(item)}')}"
    suffix += f"({', '.join(map(quote_name, visible))})" if fields else ""
    return Envelope(fields, f"({query.rows}){suffix}", tuple(f"({each}){suffix}" for each in query.changed))
