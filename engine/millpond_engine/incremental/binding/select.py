"""One SELECT, clause by clause in the order in which they take effect."""

from collections.abc import Iterator

from millpond_dialect.quoting import fold
from millpond_engine.incremental import algebra
from millpond_engine.incremental.binding import ordering, stars, syntax, windows
from millpond_engine.incremental.binding.builder import Builder, Known, substitute
from millpond_engine.incremental.binding.context import Context, Definitions, Relation
from millpond_engine.incremental.binding.grouping import group
from millpond_engine.incremental.binding.joins import bind_from
from millpond_engine.incremental.binding.ordering import Item
from millpond_engine.incremental.binding.resolving import Resolver
from millpond_engine.incremental.binding.scope import Field, Scope
from millpond_engine.incremental.binding.unnesting import add_unnests
from millpond_engine.incremental.interface import Unsupported
from millpond_engine.incremental.sql import Expression
from millpond_engine.syntax import parser, tree
from millpond_engine.syntax.tree import Node


def bind_select(context: Context, node: Node, outer: Scope | None, definitions: Definitions) -> Relation:
    if node["sample"]:
        raise Unsupported("a sample")
    operator, scope = bind_from(context, node["from_table"], outer, definitions)
    return _Select(node, Builder(context, operator), Resolver(context, scope, definitions)).bind()


class _Select:
    """Resolves every clause first. Each step then replaces, in the later clauses, what it has put into columns."""

    def __init__(self, node: Node, builder: Builder, resolve: Resolver) -> None:
        self.node, self.builder, self.resolve = node, builder, resolve
        self.context, self.scope = builder.context, resolve.scope
        self.items = list(self._items())
        self.groups, self.sets = self._groups()
        self.distinct = ordering.modifier(node, "DISTINCT")
        targets = self.distinct["distinct_on_targets"] if self.distinct else ()
        keys = ordering.sort_keys(node, self.items, resolve)
        self.suffixes = [suffix for _, suffix in keys]
        self.pending = {
            "items": [item.value for item in self.items],
            "order": [key for key, _ in keys],
            "distinct": [ordering.key_of(each, self.items, resolve) for each in targets],
        }
        self.aggregates = bool(self.sets or node["having"]) or any(map(_aggregates, self._pending()))
        for clause in ("having", "qualify"):
            self.pending[clause] = [self._after_grouping(each) for each in syntax.conjuncts(node[clause])]

    def bind(self) -> Relation:
        conditions = syntax.conjuncts(self.node["where_clause"])
        self.builder.filter(self.resolve(each) for raw in conditions for each in self._expanded(raw))
        if self.aggregates or any(map(_aggregates, self.pending["qualify"])):
            self._group()
        self.builder.filter(self.pending.pop("having"))
        self._replace(windows.add_windows(self.builder, self._pending()))
        self.builder.filter(self.pending.pop("qualify"))
        self._unnest()
        outputs = self.builder.compute(self.pending["items"])
        if self.distinct and not self.pending["distinct"]:
            self.builder.operator = algebra.aggregate(self.builder.operator, tuple(dict.fromkeys(outputs)))
        computed = zip(self.pending["items"], outputs, strict=True)
        self._replace([(node, column) for node, column in computed if node["class"] != "CONSTANT"])
        order = ordering.order_of(self.builder.compute(self.pending["order"]), self.suffixes)
        if self.pending["distinct"]:
            self._distinct_on(order)
        fields = [Field(item.name, column) for item, column in zip(self.items, outputs, strict=True)]
        return Relation(ordering.limited(self.builder.operator, self.node, order), fields, order)

    def _items(self) -> Iterator[Item]:
        for written in self.node["select_list"]:
            for each in self._expanded(written):
                value = self.resolve(each)
                given = bool(each["alias"]) and each["class"] != syntax.FIELD
                if given:
                    self.scope.aliases[fold(each["alias"])] = value
                yield Item(each["alias"] or self._own_name(written), value, given)

    def _own_name(self, node: Node) -> str:
        if node["class"] == "COLUMN_REF":
            return str(node["column_names"][-1])
        if node["class"] == "POSITIONAL_REFERENCE":
            return self.scope.fields[int(node["index"]) - 1].name
        return parser.render_expression(self.context.connection, node)

    def _expanded(self, node: Node) -> list[Node]:
        return stars.expand(self.context, self.scope, node)

    def _groups(self) -> tuple[list[Node], list[list[int]]]:
        if self.node["aggregate_handling"] == "FORCE_AGGREGATES":
            values = (item.value for item in self.items if not _aggregates(item.value))
            groups = [value for value in values if self.context.reads(value)]
            if any(self.context.reads(each).isdisjoint(self.builder.operator.names) for each in groups):
                raise Unsupported("GROUP BY ALL with an outer query's columns")
            if not groups and not any(_aggregates(item.value) for item in self.items):
                raise Unsupported("GROUP BY ALL with only constants")
            sets = [list(range(len(groups)))]
        else:
            groups = list(map(self._group_key, self.node["group_expressions"]))
            sets = self.node["group_sets"]
        return groups, sets

    def _group_key(self, node: Node) -> Node:
        position = syntax.integer_of(node)
        return self.resolve(node) if position is None else ordering.at_position(self.items, position).value

    def _after_grouping(self, node: Node) -> Node:
        """Outside aggregates and grouped expressions, a name means a select item before it means a column."""

        def preferring_items(part: Node) -> Node | None:
            if self.resolve.is_aggregate(part) or part["class"] in ("LAMBDA", "TYPE"):
                return part
            if part["class"] == "SUBQUERY":
                return part | {"child": tree.transform(part["child"], preferring_items)}
            if self.resolve(part) in self.groups:
                return part
            value = self.scope.aliases.get(fold(syntax.name_of(part) or ""))
            return value and syntax.resolved("", value)

        return self.resolve(tree.transform(node, preferring_items) if self.aggregates else node)

    def _group(self) -> None:
        """An unnest() in GROUP BY takes effect first."""
        unnested = [(node, fields[0].column) for node, fields in add_unnests(self.builder, self.groups)]
        self._replace(unnested)
        groups = [substitute(each, unnested) for each in self.groups]
        self._replace(group(self.builder, groups, self.sets or [[]], self._pending()))

    def _unnest(self) -> None:
        """An item that unnests a struct becomes one item for each of its fields."""
        unnested = add_unnests(self.builder, self._pending())
        items = []
        for item, value in zip(self.items, self.pending["items"], strict=True):
            fields = next((fields for node, fields in unnested if node == value and fields[0].name), None)
            if fields and (self.groups or self.pending["order"] or self.pending["distinct"]):
                raise Unsupported(ordering.UNNESTED_STRUCT)
            items += [Item(each.name, each.value) for each in fields] if fields else [Item(item.name, value)]
        self.items, self.pending["items"] = items, [item.value for item in items]
        self._replace([(node, fields[0].column) for node, fields in unnested])

    def _distinct_on(self, order: Expression | None) -> None:
        keys = tuple(dict.fromkeys(self.builder.compute(self.pending["distinct"])))
        settled = all(each in self.pending["distinct"] for each in self.pending["items"])
        if order is None or not (
            settled or any(each not in self.pending["distinct"] for each in self.pending["order"])
        ):
            raise Unsupported("DISTINCT ON without an ORDER BY that chooses the row")
        windows.keep_first(self.builder, keys, order)

    def _pending(self) -> list[Node]:
        return [each for nodes in self.pending.values() for each in nodes]

    def _replace(self, known: Known) -> None:
        if known:
            self.pending = {key: [substitute(each, known) for each in nodes] for key, nodes in self.pending.items()}


def _aggregates(node: Node) -> bool:
    return syntax.has(node, syntax.is_aggregate)
