"""The operators whose operands must be given their types before a definition can be chosen."""

from millpond_engine.query.postgres import numbers, times
from millpond_engine.query.postgres.calls import applied, filled, inline
from millpond_engine.query.postgres.casts import coerced
from millpond_engine.query.postgres.containment import contains_sql
from millpond_engine.query.postgres.nodes import bare, called, cast, sql, unsupported, with_arguments
from millpond_engine.query.postgres.types import TIME_KINDS, UNKNOWN, Scope, kind_of, typed
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

SUBSCRIPTS = ("ARRAY_EXTRACT", "ARRAY_SLICE")


def arithmetic(node: Node, scope: Scope) -> Node | None:
    """Give an operand of unknown type the type that PostgreSQL would, and then apply the operator's definition."""
    operands = tree.arguments_of(node)
    if len(operands) != 2:
        return None
    operator, types, kinds = called(node), list(map(scope.type, operands)), list(map(scope.kind, operands))
    for side, other in ((0, 1), (1, 0)):
        target = types[other]
        if kinds[other] in TIME_KINDS and operator in "+-":
            is_span = operator == "+" or (
                kinds[other] != "date" and any(map(str.isalpha, (tree.text_of(operands[side]) or "")[-2:]))
            )
            target = "INTERVAL" if is_span else target
        elif kinds[other] == "interval" and operator in "*/":
            target = "DOUBLE"
        is_typed_later = operands[side]["class"] == "PARAMETER" and kinds[other] in (*TIME_KINDS, "interval")
        if kinds[other] != "json" and not is_typed_later:
            operands[side] = coerced(operands[side], target, scope)
        if target == "SMALLINT" and operands[side]["class"] == "CONSTANT" and types[side] == "INTEGER":
            operands[side] = cast(operands[side], "INTEGER")
    if (
        "float" in kinds
        and "FLOAT" in types
        and set(map(scope.type, operands)) != {"FLOAT"}
        and "interval" not in kinds
    ):
        operands = [cast(each, "DOUBLE") for each in operands]
    node = with_arguments(make.renamed(node, operator), *operands) | {"schema": ""}
    if operator == "*" and kinds == ["numeric", "numeric"]:
        return numbers.product(node, scope)
    if _may_overflow(operator, operands, scope):
        return _checked(operator, operands, scope)
    return times.moved(operator, operands, scope) or inline(node, scope, only_added=False) or node


def _may_overflow(operator: str, operands: list[Node], scope: Scope) -> bool:
    """Return whether arithmetic is on floats, and may give a larger magnitude than an operand has."""
    kinds = set(map(scope.kind, operands))
    if operator not in "+-*/" or "float" not in kinds or not kinds <= {"float", "int", "numeric"}:
        return False
    if operator in "+-":
        return kinds == {"float"}  # No exact number is large enough to change a float near the limit.
    return operator == "*" or scope.kind(operands[1]) != "int"


def _checked(operator: str, operands: list[Node], scope: Scope) -> Node:
    result = filled(f'pg."_float{operator}"(a, b)', scope, a=operands[0], b=operands[1])
    return typed(result, "FLOAT" if set(map(scope.type, operands)) == {"FLOAT"} else "DOUBLE")


def concatenation(node: Node, scope: Scope) -> Node | None:
    left, right = tree.arguments_of(node)
    kinds = scope.kind(left), scope.kind(right)
    if "array" in kinds and UNKNOWN in kinds:
        left, right = coerced(left, scope.type(right), scope), coerced(right, scope.type(left), scope)
    elif set(kinds) <= {"text", UNKNOWN}:
        return node
    elif kinds in (("json", UNKNOWN), (UNKNOWN, "json"), ("bytea", UNKNOWN), (UNKNOWN, "bytea")):
        known = scope.type(right if kinds[0] == UNKNOWN else left)
        left, right = (coerced(each, known, scope) for each in (left, right))
    elif UNKNOWN in kinds:
        return with_arguments(node, *applied("_text", [left, right], scope))
    return inline(with_arguments(node, left, right), scope, only_added=False)


def containment(node: Node, scope: Scope) -> Node:
    """Translate `@>`, `<@` and `&&`, whose constant operand has the type of the other one."""
    left, right = tree.arguments_of(node)
    left, right = coerced(left, scope.type(right), scope), coerced(right, scope.type(left), scope)
    if called(node) != "&&" and scope.kind(left) == "json":
        document, part = (left, right) if called(node) == "@>" else (right, left)
        names = {name: typed(make.column(f"_{name}"), "JSON") for name in "ab"}
        test = filled(contains_sql(tree.text_of(bare(part))), scope, **names)
        return sql("invoke(lambda _a, _b: test, a, b)", test=test, a=cast(document, "JSON"), b=cast(part, "JSON"))
    node = with_arguments(node, left, right)
    return inline(node, scope, only_added=False) or node


def subscript(node: Node, scope: Scope) -> Node:
    """Translate `x[i]` and `x[i:j]`. DuckDB counts a negative subscript from the end."""
    value, *bounds = node["children"]
    if scope.kind(value) == "json" and len(bounds) == 1:
        may_be_index = (tree.text_of(bounds[0]) or "").removeprefix("-").isdecimal()
        return filled('pg."#>"(x, [key])' if may_be_index else 'pg."->"(x, key)', scope, x=value, key=bounds[0])
    if scope.kind(value) != "array":
        return node
    is_open = [each["class"] == "CONSTANT" and not tree.integer_of(each) for each in bounds]
    safe = [
        x if (tree.integer_of(x) or 0) > 0 or (is_missing and len(bounds) > 1) or scope.kind(x) == "array"
        else sql("if(i < 0, 0, i)", i=x)
        for x, is_missing in zip(bounds, is_open, strict=True)
    ]  # fmt: skip
    return node | {"children": [value, *safe]}


def with_separator(call: Node, scope: Scope) -> Node | None:
    """Make `string_agg` with a NULL separator join its values. DuckDB would give NULL."""
    arguments = tree.arguments_of(call)
    if arguments and scope.kind(arguments[0]) == "bytea":
        raise unsupported("string_agg of bytea", "Use encode, and then decode.")
    is_null = len(arguments) == 2 and tree.literal_kind(bare(arguments[1])) == "NULL_LITERAL"
    return with_arguments(call, arguments[0], make.constant("")) if is_null else None


def after_last_subscript(subscripted: Node, scope: Scope) -> Node:
    """Return the value of a whole chain of subscripts. It is NULL unless it has one for each dimension."""
    links = [subscripted]
    while links[-1]["type"] in SUBSCRIPTS and links[-1]["children"][0]["type"] in SUBSCRIPTS:
        links.append(links[-1]["children"][0])
    if links[-1]["type"] not in SUBSCRIPTS or scope.kind(links[-1]["children"][0]) != "array":
        return subscripted
    if called(links[-1]["children"][0]) == "list_value":  # This is DuckDB's own syntax for a list.
        return subscripted
    if any(each["type"] == "ARRAY_SLICE" for each in links):
        if len(links) > 1 and scope.type(links[-1]["children"][0]).endswith("[][]"):
            raise unsupported("a slice of several dimensions")
        return subscripted
    element = scope.type(subscripted).rstrip("[]")
    is_partial = scope.kind(subscripted) == "array" and kind_of(element) not in ("record", "other")
    return cast(make.constant(None), element) if is_partial else subscripted
