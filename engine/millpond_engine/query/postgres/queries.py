"""Walks a query, and translates each expression in the scope where it stands."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from millpond_dialect.postgres.declared import JSONB
from millpond_dialect.quoting import fold
from millpond_engine.query.postgres import rules
from millpond_engine.query.postgres.binary_constants import with_bytes
from millpond_engine.query.postgres.calls import SET_COLUMNS
from millpond_engine.query.postgres.casts import assigned
from millpond_engine.query.postgres.combining import widened_anchor, with_common_decimals, with_typed_constants
from millpond_engine.query.postgres.equal_documents import (
    combined_documents,
    refuse_joining_documents,
    with_document_arguments,
    with_document_keys,
)
from millpond_engine.query.postgres.grouping import with_dependent_columns
from millpond_engine.query.postgres.markers import WITH_TIES
from millpond_engine.query.postgres.names import UNNAMED, column_name, is_array_subquery
from millpond_engine.query.postgres.nodes import called, cast, has_star, sql, unsupported
from millpond_engine.query.postgres.operators import SUBSCRIPTS, after_last_subscript
from millpond_engine.query.postgres.sets import function_source, refuse_distinct_sets, scalar_column, value_source
from millpond_engine.query.postgres.snapshots import before_writes, with_earlier_reads
from millpond_engine.query.postgres.stars import refuse_names_alike, with_joined_columns_first
from millpond_engine.query.postgres.types import OPAQUE, TIME_KINDS, Scope, cross_join, typed, untyped
from millpond_engine.query.postgres.whole_rows import with_stars_as_rows
from millpond_engine.query.syntax import make, parser, tree
from millpond_engine.query.syntax.tree import Node

SPELLED_OUT = ("integer_division", "default_order", "default_null_order")
"""The settings whose effect can be written into a query. DuckDB reads a plain view under its reader's settings."""

_SUBSCRIPTED = "is_subscripted"
_SERIES = ("generate_series", "generate_subscripts")


@dataclass(frozen=True)
class Translator:
    """Translates trees. Unless `is_postgres`, it changes only what DuckDB has no meaning for.

    `macros` are the folded names of the user's own functions, which hide PostgreSQL's. `spelled_out` has the values of
    the `SPELLED_OUT` settings that the session has changed, if the query is to keep their meaning.
    If it `checks_types`, a query fails once a column has another type than the one that it was translated for.
    """

    is_postgres: bool
    macros: Collection[str]
    spelled_out: Mapping[str, str] = field(default_factory=dict)
    checks_types: bool = False

    def query(self, query: Node, outer: Scope) -> Node:
        scope = self.with_ctes(query, outer)
        query = query | {"cte_map": {"map": list(map(_returning, scope.ctes)) if self.is_postgres else scope.ctes}}
        match query["type"]:
            case "SELECT_NODE":
                return self._select(query, scope)
            case "SET_OPERATION_NODE":
                children = self._with_one_type([self.query(each, scope) for each in query["children"]], query, scope)
                query = query | {"children": children, "modifiers": self.parts(query["modifiers"], scope)}
                return combined_documents(query, scope)
            case "RECURSIVE_CTE_NODE":
                return self._recursive(query, self.query(query["left"], scope), scope, may_widen=self.is_postgres)
        return self._write(query, scope)

    def with_ctes(self, query: Node, outer: Scope) -> Scope:
        """Return the scope that has a query's CTEs, translated."""
        scope = outer.inner()
        for entry in tree.ctes_of(query):
            body = self._relation(entry["value"]["query_node"], scope)
            scope = outer.inner(ctes=[*scope.ctes, entry | {"value": entry["value"] | {"query_node": body}}])
        return outer.inner(ctes=with_earlier_reads(scope.ctes)) if self.is_postgres and scope.ctes[1:] else scope

    def _relation(self, query: Node, scope: Scope) -> Node:
        """Translate a query whose columns another will name."""
        translated = self.query(query, scope)
        if self.is_postgres:
            refuse_names_alike(translated)
        return translated

    def _select(self, query: Node, outer: Scope) -> Node:
        source = self.source(query["from_table"], outer)
        scope = outer.inner(source)
        items = self.select_list(query["select_list"], scope)
        rest = {key: value for key, value in query.items() if key not in ("cte_map", "from_table", "select_list")}
        query = query | self.parts(rest, scope) | {"from_table": source, "select_list": items}
        if self.is_postgres:
            refuse_distinct_sets(query)
            query = with_dependent_columns(with_joined_columns_first(query, scope), scope)
        query = with_document_keys(query, scope)
        if self.checks_types:
            query = query | {"where_clause": _with_type_checks(query.get("where_clause"), scope)}
        limit = tree.modifier(query, "LIMIT").get("limit")
        return _with_ties(query) if limit and called(limit) == WITH_TIES else query

    def select_list(self, items: list[Node], scope: Scope) -> list[Node]:
        results = []
        for given in items:
            item = with_stars_as_rows(given, scope) if self.is_postgres and has_star(given) else given
            result = self.expression(item, scope)
            if item["alias"]:
                scope.aliases.setdefault(fold(item["alias"]), typed(result, OPAQUE) if _is_circular(item) else result)
            elif not has_star(item) and (self.is_postgres or untyped(result) != item):
                name = column_name(item)
                if not self.is_postgres and (name == UNNAMED or self.spelled_out):
                    name = parser.render_expression(item).replace(JSONB, "JSONB")
                result = result | {"alias": "" if result.get("column_names", [""])[-1] == name else name}
            results.append(result)
        return results

    def _write(self, query: Node, outer: Scope) -> Node:
        """Translate an INSERT, UPDATE or DELETE that is the body of a CTE."""
        done: Node = {"cte_map": query["cte_map"]}
        if inserted := query.get("select_statement"):
            done["select_statement"] = inserted | {"node": self._inserted(inserted["node"], outer)}
            if self.is_postgres and not query["columns"] and query["column_order"] == "INSERT_BY_POSITION":
                done["columns"] = _first_columns(query, done["select_statement"]["node"], outer)
            table = query.get("table_ref") or make.table(tree.path_of(query))
            source = cross_join(table, table | {"alias": "excluded"}) if query.get("on_conflict_info") else table
            scope = outer.inner(table)
        else:
            source = query["table"]
            if query.get("from_table"):
                done["from_table"] = self.source(query["from_table"], outer)
                source = cross_join(source, done["from_table"])
            for each in query.get("using_clauses", ()):
                done.setdefault("using_clauses", []).append(self.source(each, outer))
                source = cross_join(source, done["using_clauses"][-1])
            scope = outer.inner(source)
        done["returning_list"] = self.select_list(query.get("returning_list", []), scope)
        rest: Node = self.parts({key: value for key, value in query.items() if key not in done}, outer.inner(source))
        return rest | done

    def _inserted(self, query: Node, scope: Scope) -> Node:
        """Translate the rows of an INSERT. A list of VALUES stays bare, since only then may it have DEFAULT."""
        if _listed_rows(query):
            return query | {"from_table": self._typed_values(query["from_table"], scope)}
        return self.query(query, scope)

    def _with_one_type(self, branches: list[Node], query: Node, scope: Scope) -> list[Node]:
        if query["setop_type"] == "UNION_BY_NAME":
            return branches
        branches = with_typed_constants(branches, scope, only_bytes=not self.is_postgres)
        return with_common_decimals(branches, scope) if self.is_postgres else branches

    def _recursive(self, query: Node, anchor: Node, scope: Scope, *, may_widen: bool) -> Node:
        value = {"aliases": query["aliases"], "query_node": anchor, "materialized": "CTE_MATERIALIZE_DEFAULT"}
        inner = scope.inner(ctes=[{"key": query["cte_name"], "value": value}])
        step = self.query(query["right"], inner)
        if may_widen and (wider := widened_anchor(anchor, step, scope, inner)):
            return self._recursive(query, wider, scope, may_widen=False)
        return query | {"left": anchor, "right": step}

    def source(self, item: Node, scope: Scope) -> Node:
        """Translate a FROM item. `scope` has the items to its left, which it may refer to."""
        match item["type"]:
            case "JOIN":
                left = self.source(item["left"], scope)
                right = self.source(item["right"], scope.inner(left))
                if self.is_postgres:
                    refuse_joining_documents(item, scope.inner(left), scope.inner(right))
                condition = self.parts(item.get("condition"), both := scope.inner(cross_join(left, right)))
                condition = _with_type_checks(condition, both) if self.checks_types else condition
                return item | {"left": left, "right": right, "condition": condition}
            case "SUBQUERY":
                inner = item["subquery"]["node"]
                return item | {"subquery": item["subquery"] | {"node": self._relation(inner, scope)}}
            case "BASE_TABLE" if self.is_postgres:
                return before_writes(item, scope)
            case "TABLE_FUNCTION":
                return self._function_source(item, scope)
            case "EXPRESSION_LIST":
                return self._values(item, scope)
            case "PIVOT":
                source = self.source(item["source"], scope)
                return item | {"source": source, "aggregates": self.parts(item["aggregates"], scope.inner(source))}
            case "SHOW_REF" if item.get("query"):
                return item | {"query": self.query(item["query"], scope)}
        return item

    def _typed_values(self, item: Node, scope: Scope) -> Node:
        rows = self.parts(item["values"], scope)
        if len({len(row) for row in rows}) == 1:
            columns = (self._with_typed_strings(list(column), scope) for column in zip(*rows, strict=True))
            rows = [list(row) for row in zip(*columns, strict=True)]
        return item | {"values": rows}

    def _values(self, item: Node, scope: Scope) -> Node:
        item = self._typed_values(item, scope)
        if not self.is_postgres or item["alias"] != "valueslist" or item.get("column_name_alias"):
            return item
        names = [f"column{number}" for number in range(1, len(item["values"][0]) + 1)]
        return make.subquery(make.select([make.star()], item)) | {"alias": "valueslist", "column_name_alias": names}

    def _with_typed_strings(self, column: list[Node], scope: Scope) -> list[Node]:
        """Give the string constants in a column of VALUES the type of its first cast or call."""
        known = next((each for each in column if each["class"] in ("CAST", "FUNCTION")), None)
        if known is None or not any(tree.text_of(each) is not None for each in column):
            return column
        target, only_bytes = scope.type(known), not self.is_postgres
        if target == JSONB:
            return [x if tree.text_of(x) is None else rules.rewrite(cast(x, JSONB), scope) for x in column]
        return [x if tree.text_of(x) is None else assigned(x, target, scope, only_bytes=only_bytes) for x in column]

    def _function_source(self, item: Node, scope: Scope) -> Node:
        call = item["function"]
        name = called(call)
        if name not in rules.SET_FUNCTIONS or name in self.macros or tree.has_named_arguments(call):
            source = item | {"function": tree.inside(call, lambda part: self.expression(part, scope))}
            if self.is_postgres and not scope.columns(make.select([make.star()], source)):
                return value_source(item, name, self.expression(call, scope), scope) or source
            return source
        translated = self.expression(call, scope)
        if not (self.is_postgres or SET_COLUMNS in translated) or not tree.function_of(translated):
            return item | {"function": translated if tree.function_of(translated) else call}
        if name == "unnest" and len(call["arguments"]) == 1 and scope.kind(tree.arguments_of(translated)[0]) != "array":
            return item | {"function": translated}
        result = function_source(item, name, translated, scope)
        return item | {"function": translated} if result is item else result

    def parts(self, value: Any, scope: Scope) -> Any:
        """Translate the expressions in a clause, and say where its NULLs sort."""
        if type(value) is list:
            return [self.parts(each, scope) for each in value]
        if type(value) is not dict:
            return value
        if "class" in value:
            return self.expression(value, scope)
        if tree.is_query(value):
            return self.query(value, scope)
        node = {key: self.parts(each, scope) for key, each in value.items()}
        if self.is_postgres and node.get("null_order") == "ORDER_DEFAULT":
            is_descending = node["type"] == "DESCENDING"
            node["type"] = "DESCENDING" if is_descending else "ASCENDING"
            node["null_order"] = "NULLS FIRST" if is_descending else "NULLS LAST"
        elif self.spelled_out and "null_order" in node:
            self._spell_out_order(node)
        return node

    def _spell_out_order(self, key: Node) -> None:
        if key["type"] == "ORDER_DEFAULT":
            key["type"] = "DESCENDING" if self.spelled_out.get("default_order", "").startswith("DESC") else "ASCENDING"
        if key["null_order"] == "ORDER_DEFAULT" and (rule := self.spelled_out.get("default_null_order")):
            is_first = rule.startswith(("NULLS_FIRST", "SQLITE", "MYSQL"))
            is_reversed = key["type"] == "DESCENDING" and rule not in ("NULLS_FIRST", "NULLS_LAST")
            key["null_order"] = "NULLS FIRST" if is_first != is_reversed else "NULLS LAST"

    def expression(self, node: Node, scope: Scope) -> Node:
        if node["class"] == "TYPE":
            return node
        if tree.name_of(node) and (column := scalar_column(fold(tree.name_of(node)), scope)):
            return column | {"alias": node["alias"]}
        if bound := tree.lambda_parameters(node):
            scope = scope.inner()
            scope.aliases = {name: typed(make.column(name), OPAQUE) for name in bound}
        if called(node) == "unnest" and len(node["arguments"]) == 1 and called(tree.arguments_of(node)[0]) in _SERIES:
            # This is DuckDB's way to say it, in which the series is a list.
            series = tree.inside(tree.arguments_of(node)[0], lambda part: self.expression(part, scope))
            return node | {"arguments": [{"name": "", "expression": series}]}
        if node["type"] in SUBSCRIPTS and (first := node["children"][0])["type"] in SUBSCRIPTS and self.is_postgres:
            node = node | {"children": [first | {_SUBSCRIPTED: True}, *node["children"][1:]]}
        if self.is_postgres and (proposed := _proposed_value(node, scope)):
            return proposed
        inner = {key: self.parts(each, scope) if type(each) in (dict, list) else each for key, each in node.items()}
        if node["class"] == "SUBQUERY" and is_array_subquery(node["subquery"]["node"]):
            return inner
        inner = with_document_arguments(with_bytes(inner, scope), scope)
        if called(node) in self.macros:
            return inner
        if called(node) == "/" and not self.is_postgres and self.spelled_out.get("integer_division") == "TRUE":
            return make.renamed(inner, "//")
        result = (rules.rewrite if self.is_postgres else rules.rewrite_additions)(inner, scope)
        if self.is_postgres and node["type"] in SUBSCRIPTS and _SUBSCRIPTED not in node:
            result = after_last_subscript(result, scope)
        return result | {"alias": node["alias"]}


def _with_type_checks(condition: Node | None, scope: Scope) -> Node | None:
    """Add to a condition that columns have the types that were assumed.

    The check fails as the query is bound. A call of `error` would be skipped if the condition let no row through.
    """
    for path, type_name in scope.assumed.items():
        message = (
            f"SQLSTATE 42804: a view needs the column {path[-1]} to be {type_name}; define it again for its new files"
        )
        parts = {"x": make.column(*path), "expected": make.constant(type_name), "message": make.constant(message)}
        check = sql(
            "struct_extract({'fits': true}, CASE WHEN typeof(x) = expected THEN 'fits' ELSE message END)", **parts
        )
        condition = sql("a AND b", a=check, b=condition) if condition else check
    return condition


def _returning(cte: Node) -> Node:
    """Give a RETURNING to a CTE that writes. Without one, DuckDB says that the whole query returns no rows."""
    body = cte["value"]["query_node"]
    if body.get("returning_list") != []:
        return cte
    return cte | {"value": cte["value"] | {"query_node": body | {"returning_list": [make.constant(1)]}}}


def _listed_rows(query: Node) -> list[list[Node]]:
    """Return the rows of a query that is only a list of VALUES, and none for any other."""
    source = query.get("from_table", {})
    is_bare = source.get("alias") == "valueslist" and not query["modifiers"] and not tree.ctes_of(query)
    return list(source.get("values", ())) if is_bare else []


def _first_columns(insert: Node, rows: Node, scope: Scope) -> list[str]:
    """Return the columns that an INSERT fills if it has values for only the first few, and otherwise none."""
    names = [each.name for each in scope.relations(tree.path_of(insert))]
    count = len(listed[0] if (listed := _listed_rows(rows)) else scope.columns(rows))
    return names[:count] if count < len(names) else []


def _proposed_value(node: Node, scope: Scope) -> Node | None:
    """Return `excluded.x` with its column's type. DuckDB leaves it the type that the inserted query gave it."""
    path = node.get("column_names", ())
    if (
        len(path) != 2
        or fold(path[0]) != "excluded"
        or scope.kind(node) not in ("int", "numeric", "float", *TIME_KINDS)
    ):
        return None
    return cast(node | {"alias": ""}, scope.type(node)) | {"alias": node["alias"]}


def _is_circular(item: Node) -> bool:
    return any(fold(tree.name_of(part)) == fold(item["alias"]) for part in tree.walk(item))


def _with_ties(query: Node) -> Node:
    """Keep the rows whose rank is within the limit, for FETCH FIRST n ROWS WITH TIES."""
    limit, orders = tree.modifier(query, "LIMIT"), tree.modifier(query, "ORDER").get("orders")
    items = query["select_list"]
    if not orders or limit["offset"] or query.get("qualify") or tree.modifier(query, "DISTINCT"):
        raise unsupported("WITH TIES without ORDER BY, or with OFFSET, DISTINCT or QUALIFY,")
    outputs = {fold(item["alias"]): item for item in items if item["alias"]}

    def resolved(key: Node) -> Node:
        if (position := tree.integer_of(key)) is None:
            named: Node = outputs.get(fold(tree.name_of(key)), key)
            return named
        if not 0 < position <= len(items) or any(map(has_star, items[:position])):
            raise unsupported("WITH TIES with this position in ORDER BY")
        item: Node = items[position - 1]
        return item

    keys = [order | {"expression": resolved(order["expression"]) | {"alias": ""}} for order in orders]
    rank = sql("rank() OVER (ORDER BY 1)") | {"orders": keys}
    within = sql("position <= n", position=rank, n=tree.arguments_of(limit["limit"])[0])
    return query | {"qualify": within, "modifiers": [each for each in query["modifiers"] if each is not limit]}
