"""Comparisons and choices among values: of rows, of JSON, and of values whose types must first be made one."""

from collections.abc import Sequence
from functools import reduce

from millpond_dialect.postgres.declared import JSONB
from millpond_engine.query.postgres.calls import applied
from millpond_engine.query.postgres.casts import coerced, is_read_alike
from millpond_engine.query.postgres.equal_documents import among_documents
from millpond_engine.query.postgres.markers import SYMMETRIC
from millpond_engine.query.postgres.nodes import bare, called, cast, row_members, sql, with_arguments
from millpond_engine.query.postgres.numbers import common_decimal
from millpond_engine.query.postgres.types import OPAQUE, UNKNOWN, Scope, kind_of
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

_EQUAL, _UNEQUAL = ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM"), ("COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM")
_READ_DIFFERENTLY = ("int", "bool", "array", "json", "bytea", "numeric", "interval", "enum")


def unified(values: Sequence[Node], scope: Scope) -> list[Node]:
    """Convert values that are about to be mixed, wherever DuckDB's own conversion would change one."""
    types = [scope.type(each) for each in values]
    known = next((each for each in types if each != UNKNOWN), UNKNOWN)
    constants = [text for text in map(tree.text_of, values) if text is not None]
    if kind_of(known) in _READ_DIFFERENTLY or not all(is_read_alike(text, kind_of(known)) for text in constants):
        values = [coerced(x, known, scope) if tree.text_of(x) is not None else x for x in values]
        types = [scope.type(each) for each in values]
    if "SMALLINT" in types:  # DuckDB would narrow a constant to fit.
        values = [x if tree.integer_of(x) is None else cast(x, each) for x, each in zip(values, types, strict=True)]
    common = common_decimal(types)
    return [cast(x, common) if common and each != common else x for x, each in zip(values, types, strict=True)]


def _comparable(values: Sequence[Node], scope: Scope, *, is_ordered: bool = False) -> list[Node]:
    if any(each["class"] == "CONSTANT" and tree.integer_of(each) is not None for each in values[1:2]):
        return list(values)
    if any(scope.kind(each) == "json" for each in values):
        documents = [scope.rewrite(cast(each, JSONB)) for each in values]
        has_scalar = any(not (tree.text_of(bare(each)) or "[").startswith(("[", "{")) for each in documents)
        order = "_jsonb_rank" if has_scalar else "_jsonb_order"
        return applied(order if is_ordered else "_jsonb_identity", documents, scope)
    may_be_padded = [x["class"] == "PARAMETER" or (tree.text_of(x) or "").endswith(" ") for x in values]
    if any(may_be_padded) and any(map(scope.is_char, values)):
        return [sql("rtrim(x, ' ')", x=x) if flag else x for x, flag in zip(values, may_be_padded, strict=True)]
    return unified(_widened(values, scope) if len(values) == 2 else values, scope)


def _widened(values: Sequence[Node], scope: Scope) -> Sequence[Node]:
    """A real is compared with an exact number as a double. DuckDB would round that number to a real."""
    if "FLOAT" not in map(scope.type, values) or {"int", "numeric"}.isdisjoint(map(scope.kind, values)):
        return values
    return [cast(each, "DOUBLE") if scope.type(each) != UNKNOWN else each for each in values]


def comparison(node: Node, scope: Scope) -> Node:
    left, right, kind = row_members(node["left"]), row_members(node["right"]), node["type"]
    if left and len(left) == len(right):
        return _row_comparison(kind, list(zip(left, right, strict=True)), scope)
    first, second = _comparable([node["left"], node["right"]], scope, is_ordered=kind not in _EQUAL + _UNEQUAL)
    return node | {"left": first, "right": second}


def _row_comparison(kind: str, pairs: list[tuple[Node, Node]], scope: Scope) -> Node:
    """Compare rows a member at a time, so that a NULL member makes the result NULL where it decides."""

    def compare(how: str, pair: tuple[Node, Node]) -> Node:
        return scope.rewrite(make.comparison(how, *pair))

    if kind in _EQUAL + _UNEQUAL:
        return _joined("AND" if kind in _EQUAL else "OR", [compare(kind, pair) for pair in pairs])
    result = compare(kind, pairs[-1])
    for pair in reversed(pairs[:-1]):
        strict, equal = compare(kind.removesuffix("OREQUALTO"), pair), compare("COMPARE_EQUAL", pair)
        result = sql("a OR (b AND c)", a=strict, b=equal, c=result)
    return result


def _joined(word: str, conditions: list[Node]) -> Node:
    return reduce(lambda first, second: sql(f"a {word} b", a=first, b=second), conditions)


def membership(node: Node, scope: Scope) -> Node:
    """Translate IN and NOT IN with a list of values."""
    first, *others = node["children"]
    if not row_members(first):
        return node | {"children": _comparable(node["children"], scope)}
    found = _joined("OR", [scope.rewrite(make.comparison("COMPARE_EQUAL", first, each)) for each in others])
    return found if node["type"] == "COMPARE_IN" else sql("NOT x", x=found)


def null_test(node: Node, scope: Scope) -> Node:
    """A row IS NULL if all its members are, and IS NOT NULL if none is."""
    [value] = node["children"]
    members = row_members(value) or [make.column(tree.name_of(value), name) for name in scope.row_columns(value)]
    return _joined("AND", [node | {"children": [each], "alias": ""} for each in members]) if members else node


def between(node: Node, scope: Scope) -> Node:
    if called(node["lower"]) == SYMMETRIC:
        parts = {"x": node["input"], "a": tree.arguments_of(node["lower"])[0], "b": node["upper"]}
        return _joined("OR", [scope.rewrite(sql(f"x BETWEEN {ends}", **parts)) for ends in ("a AND b", "b AND a")])
    if row_members(node["input"]) or scope.kind(node["input"]) == "json":
        ends = (sql("x >= a", x=node["input"], a=node["lower"]), sql("x <= b", x=node["input"], b=node["upper"]))
        return _joined("AND", [scope.rewrite(each) for each in ends])
    keys = ("input", "lower", "upper")
    return node | dict(zip(keys, unified(_widened([node[key] for key in keys], scope), scope), strict=True))


def case(node: Node, scope: Scope) -> Node:
    checks = node["case_checks"]
    *results, other = unified([*(each["then_expr"] for each in checks), node["else_expr"]], scope)
    checks = [check | {"then_expr": result} for check, result in zip(checks, results, strict=True)]
    return node | {"case_checks": checks, "else_expr": other}


def choice(node: Node, scope: Scope) -> Node:
    """Translate COALESCE or an array constructor."""
    return node | {"children": unified(node["children"], scope)}


def null_count(node: Node, scope: Scope) -> Node:
    test = "x IS NULL" if called(node) == "num_nulls" else "x IS NOT NULL"
    flags = [sql(f"CAST({test} AS INTEGER)", x=each) for each in tree.arguments_of(node)]
    return cast(make.call("list_sum", make.call("list_value", *flags)), "INTEGER")


def quantified(node: Node, scope: Scope) -> Node:
    """Translate `x = ANY (array)`, which DuckDB reads as a subquery. It is NULL if the array is."""
    query = node["subquery"]["node"]
    items = query.get("select_list", ())
    if node["subquery_type"] == "ANY" and (documents := among_documents(node, scope)):
        return documents
    if node["subquery_type"] != "ANY" or len(items) != 1 or called(items[0]) != "unnest":
        return node
    array = tree.arguments_of(items[0])[0]
    if query["from_table"]["type"] != "EMPTY" or bare(array)["type"] == "ARRAY_CONSTRUCTOR":
        return node
    if tree.text_of(array) is None and scope.type(array) != UNKNOWN:
        return sql("found OR (items IS NULL AND NULL)", found=node, items=array)
    if tree.text_of(array) is not None and scope.type(node["child"]) not in (UNKNOWN, OPAQUE):
        items[0] = with_arguments(items[0], scope.rewrite(cast(array, f"{scope.type(node['child'])}[]")))
    return node


def with_one_type(node: Node, scope: Scope) -> Node:
    values = unified(tree.arguments_of(node), scope)
    if called(node) == "nullif" and [scope.kind(each) for each in values] == ["int", "numeric"]:
        values[0] = cast(values[0], "DECIMAL(19, 0)")
    return with_arguments(node, *values)


def with_default(node: Node, scope: Scope) -> Node | None:
    """Give `lag` or `lead` a value that has room for its default, which DuckDB casts to the value's type."""
    if len(arguments := tree.arguments_of(node)) != 3:
        return None
    value, default = unified([arguments[0], arguments[2]], scope)
    if scope.kind(value) in ("int", "numeric"):
        common = scope.type(sql("coalesce(a, b)", a=value, b=default))
        value = value if common in (scope.type(value), OPAQUE) else cast(value, common)
    return with_arguments(node, value, arguments[1], default)
