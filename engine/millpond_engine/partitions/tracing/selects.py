"""The envelope of one SELECT, given that of its FROM clause.

    SELECT day, shop, median(price) FROM sales WHERE price > 0 GROUP BY day, shop HAVING count(*) > 9

has changed at most in the rows of

    SELECT DISTINCT day, shop, NULL FROM changed_sales WHERE price > 0
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from millpond_dialect.quoting import fold, quote_name
from millpond_engine.names import RESERVED_PREFIX
from millpond_engine.partitions import syntax
from millpond_engine.partitions.tracing.expressions import Expressions
from millpond_engine.partitions.tracing.model import Envelope, Field, Scope, Untraceable, listed, union
from millpond_engine.syntax import make, tree
from millpond_engine.syntax.tree import Node

_FANCY_STAR = ("columns", "expr", "rename_list", "qualified_exclude_list")
_CLAUSES = ("select_list", "where_clause", "group_expressions", "having", "qualify", "modifiers")


class Select:
    """`trace` gives the envelope of a subquery, or None if it reads nothing that changed."""

    def __init__(
        self,
        expressions: Expressions,
        trace: Callable[[Node, Scope], Envelope | None],
        query: Node,
        source: Envelope,
        outer: Scope,
    ) -> None:
        self._expressions, self._trace, self._query, self._source = expressions, trace, query, source
        self._scope = Scope(source.fields, source.rows, outer)
        self._outputs = [each for output in query["select_list"] for each in _expanded(output, source.fields)]
        self._is_rollup = len(query["group_sets"]) > 1
        self._aggregates = bool(query["having"]) or expressions.aggregates([query[each] for each in _CLAUSES])
        self._fields = self._name_outputs()
        self._conditions, _ = expressions.conditions(query["where_clause"], self._scope)
        # After grouping, an alias may win over a column of the same name.
        unknown = {name for name, is_known in self._scope.aliases.items() if not is_known}
        late = tuple(replace(each, is_known=False) if fold(each.name) in unknown else each for each in source.fields)
        self._late_scope = replace(self._scope, fields=late)

    def envelope(self) -> Envelope:
        groups = list(self._peer_groups())
        is_blind = syntax.is_limited(self._query) or not all(groups) or (self._is_rollup and bool(groups))
        keys = [] if is_blind else [key for group in groups for key in group]
        known = (self._text(each) if field.is_known else "NULL" for each, field in self._pairs())
        outputs = listed(
            [
                *(f"{text} AS {quote_name(field.name)}" for text, field in zip(known, self._fields, strict=True)),
                *(f"{self._text(key)} AS {_key(index)}" for index, key in enumerate(keys)),
            ]
        )
        terms = [self._select(outputs, each) for each in self._source.changed]
        terms += [self._select(outputs, self._source.rows, each) for each in self._subquery_changes()]
        whole = Envelope(self._fields, self._all_rows(outputs, has_keys=bool(keys)), (union(terms),) if terms else ())
        if keys:
            whole = _with_peers(whole, [len(group) for group in groups])
        return (whole.unknown() if is_blind else whole).condensed()

    def _pairs(self) -> Iterator[tuple[Node, Field]]:
        return zip(self._outputs, self._fields, strict=True)

    def _name_outputs(self) -> tuple[Field, ...]:
        """Several unnests in one list are zipped, so each depends on the others."""
        fields: dict[str, Field] = {}
        is_zipped = sum(map(self._expressions.unnests, self._outputs)) > 1
        for output in self._outputs:
            given = name = syntax.given_name(output) or self._expressions.text(output)
            numbered = (f"{given}_{number}" for number in range(1, len(self._outputs) + 1))
            while fold(name) in fields:
                name = next(numbered)
            is_known = self._expressions.is_known(output, self._scope)
            is_known &= not (is_zipped and self._expressions.unnests(output))
            fields[fold(name)] = Field(name, is_known)
            if output["alias"]:
                aliases = {**self._scope.aliases, fold(given): is_known and name == given}
                self._scope = replace(self._scope, aliases=aliases)
        return tuple(fields.values())

    def _text(self, expression: Node) -> str:
        return self._expressions.text(expression) if self._is_rollup else self._expressions.guarded(expression)

    def _all_rows(self, outputs: str, *, has_keys: bool) -> str:
        query = self._query
        is_grouped = query["group_expressions"] or query["aggregate_handling"] != "STANDARD_HANDLING"
        has_columns = any(tree.contains(each, "COLUMN_REF") for each, field in self._pairs() if field.is_known)
        if self._aggregates and not (is_grouped and (has_columns or has_keys)):
            return f"SELECT {outputs}"  # An aggregate of no rows still gives one.
        return self._select(outputs, self._source.rows)

    def _select(self, outputs: str, source: str, *conditions: str) -> str:
        is_distinct = self._aggregates or self._query["group_expressions"] or syntax.modifier(self._query, "DISTINCT")
        where = " AND ".join([*self._conditions, *conditions]) or "true"
        return f"SELECT {'DISTINCT ' if is_distinct else ''}{outputs} FROM {source} WHERE {where}{self._rollup()}"

    def _rollup(self) -> str:
        """A row is in one group of each grouping set, with NULL for the keys that the set leaves out."""
        if not self._is_rollup:
            return ""
        keys = self._query["group_expressions"]
        if not all(self._expressions.is_known(key, self._scope) for key in keys):
            raise Untraceable("grouping sets of a computed column")
        self._expressions.may_raise = True
        sets = (", ".join(self._expressions.text(keys[index]) for index in each) for each in self._query["group_sets"])
        return f" GROUP BY GROUPING SETS ({', '.join(f'({each})' for each in sets)})"

    def _subquery_changes(self) -> Iterator[str]:
        """For each subquery that reads a changed table, a condition for the rows to which it may answer differently."""
        required = syntax.conjuncts(self._query["where_clause"])
        for clause in _CLAUSES:
            scope = self._scope if clause == "where_clause" else self._late_scope
            for node in syntax.of_class(self._query[clause], "SUBQUERY"):
                inner = self._trace(node["subquery"]["node"], scope)
                if inner and inner.changed and self._is_rollup:
                    raise Untraceable("a subquery beside grouping sets")
                if inner and inner.changed:
                    yield self._reached_by(node, inner, is_required=any(node is each for each in required))

    def _reached_by(self, node: Node, inner: Envelope, *, is_required: bool) -> str:
        is_in = is_required and node["subquery_type"] == "ANY" and node["comparison_type"] == "COMPARE_EQUAL"
        is_known = [each.is_known for each in inner.fields] == [True]
        if is_in and is_known and self._expressions.is_known(node["child"], self._scope):
            return f"({self._expressions.guarded(node['child'])}) IN ({union(inner.changed)})"
        return f"EXISTS ({union(inner.changed)})"

    def _peer_groups(self) -> Iterator[list[Node]]:
        """For each window and DISTINCT ON, the known keys of the rows that a changed row can affect."""
        windows = syntax.of_class([self._query[each] for each in _CLAUSES], "WINDOW")
        groups = [window["partitions"] for window in windows]
        if targets := syntax.modifier(self._query, "DISTINCT").get("distinct_on_targets"):
            groups.append([self._output_meant(target) for target in targets])
        for group in groups:
            known = (key for key in group if self._expressions.is_known(key, self._late_scope))
            yield [key for key in known if tree.contains(key, "COLUMN_REF") and not self._expressions.unnests(key)]

    def _output_meant(self, target: Node) -> Node:
        if (position := syntax.ordinal(target)) is not None:
            return self._outputs[position]
        return next((each for each in self._outputs if fold(each["alias"]) == syntax.bare_name(target)), target)


def _key(index: int) -> str:
    return f"{RESERVED_PREFIX}_key_{index}"


def _with_peers(envelope: Envelope, sizes: list[int]) -> Envelope:
    """The queries end in hidden keys, `sizes` to a group. A row has changed if one that shares a group's keys has."""
    changed, first = envelope.changed, 0
    for size in sizes:
        on = " AND ".join(f"a.{_key(n)} IS NOT DISTINCT FROM c.{_key(n)}" for n in range(first, first + size))
        changed = tuple(f"FROM ({envelope.rows}) a SEMI JOIN ({each}) c ON {on}" for each in changed)
        first += size
    names = listed(quote_name(each.name) for each in envelope.fields)
    rows, *others = (f"SELECT {names} FROM ({each})" for each in (envelope.rows, *changed))
    return Envelope(envelope.fields, rows, tuple(others))


def _expanded(output: Node, fields: tuple[Field, ...]) -> list[Node]:
    if output["class"] != "STAR":
        return [output]
    table, excluded = fold(output.get("relation_name", "")), {fold(name) for name in output.get("exclude_list", ())}
    meant = [each for each in fields if (fold(each.table) == table if table else not each.needs_table)]
    if any(output.get(key) for key in _FANCY_STAR) or (table and not meant):
        raise Untraceable("COLUMNS, RENAME or the * of a struct")
    replaced = {fold(each["key"]): each["value"] | {"alias": each["key"]} for each in output["replace_list"]}
    return [replaced.get(fold(f.name)) or make.column(*f.parts) for f in meant if fold(f.name) not in excluded]
