"""Replaces a call with the body of the definition that fits it."""

from functools import cache

from millpond_dialect.postgres.declared import JSONB
from millpond_dialect.quoting import fold
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.query.postgres.definitions import DEFINITIONS, Definition, Parameter
from millpond_engine.query.postgres.nodes import OWN, called, cast, row_members, sql, unsupported
from millpond_engine.query.postgres.types import OPAQUE, UNKNOWN, Scope, element_of, is_typed, typed, untyped
from millpond_engine.query.repeatable import DRAWING
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

SET_COLUMNS = "set_columns"
"""The key under which the `unnest` that stands for a set-returning function has the names of its columns."""

_TYPES = {
    **{name: name.upper() for name in ("json", "date", "timestamp", "timestamptz", "interval", "text")},
    "int": "INTEGER",
    "float": "DOUBLE",
    "bool": "BOOLEAN",
    "bytea": "BLOB",
    "text[]": "VARCHAR[]",
}
_AGGREGATES = frozenset({"sum", "count", "list", "bool_and", "stddev_samp", "stddev_pop", "var_samp", "var_pop"})
_LARGEST_REPEATED, _LARGEST_NESTED = 60, 300
_ELEMENT = "_element"


def inline(call: Node, scope: Scope, *, only_added: bool) -> Node | None:
    """Return what a call means by its definition, or None if none fits."""
    names = [fold(argument["name"]) for argument in call["arguments"]]
    arguments = [each | {"alias": ""} for each in tree.arguments_of(call)]
    for definition in DEFINITIONS.get(called(call), ()):
        places = definition.places(names) if definition.is_added or not only_added else None
        if places is not None and all(_fits(*pair, scope) for pair in zip(places, arguments, strict=True)):
            given = {each.name: sql(each.default) for each in definition.parameters if each.default}
            given |= dict(zip((each.name for each in places), arguments, strict=True))
            values = {each.name: _coerced(each, given[each.name], scope) for each in definition.parameters}
            body = _expand(definition, values, call, scope)
            return make.call("unnest", body) | {SET_COLUMNS: definition.columns} if definition.is_set else body
    return None


def _fits(parameter: Parameter, argument: Node, scope: Scope) -> bool:
    return parameter.kinds == ("any",) or parameter.accepts(scope.type(argument))


def _coerced(parameter: Parameter, argument: Node, scope: Scope) -> Node:
    """Give an argument of unknown type the parameter's first type. A string constant is text as it is."""
    if parameter.kinds[0] == "jsonb" and scope.type(argument) != JSONB:
        return scope.rewrite(cast(argument, JSONB))
    target = _TYPES.get(parameter.kinds[0])
    if not target or (target == "TEXT" and tree.text_of(argument) is not None) or scope.type(argument) != UNKNOWN:
        return argument
    return cast(argument, target) if target == "TEXT" else scope.rewrite(cast(argument, target))


def _expand(definition: Definition, values: dict[str, Node], call: Node, scope: Scope) -> Node:
    expanded = _expanded_for_any_type(definition)
    body = expanded or sql(definition.body)
    is_aggregate = any(tree.function_of(part) in _AGGREGATES for part in tree.walk(body))
    if not is_aggregate and (call["class"] == "WINDOW" or call["filter"] or call["distinct"]):
        raise unsupported(f"{called(call)} as an aggregate")
    first = next(iter(values.values()), None)
    lambda_values = {} if is_aggregate or not _must_bind(body, values) else values
    lambda_values = {name: value for name, value in lambda_values.items() if not _is_constant(value)}
    types = {name: OPAQUE if expanded else scope.type(each) for name, each in lambda_values.items()}
    names = values | {name: typed(make.column(f"_{name}"), type_name) for name, type_name in types.items()}

    def fill(part: Node) -> Node | None:
        if (name := tree.name_of(part)) in names:
            return names[name] | {"alias": part["alias"]}
        if name == _ELEMENT and first:
            return typed(part, element_of(scope.type(first)))
        if part["class"] == "LAMBDA":
            return part | {"expr": tree.transform(part["expr"], fill)}
        if tree.function_of(part) in _AGGREGATES:
            return _with_clauses(tree.inside(part, fill), call)
        if _is_own(part):
            return scope.rewrite(tree.inside(part, fill)) | {"alias": part["alias"]}
        return None

    filled: Node = tree.transform(body, fill)
    if not lambda_values:
        return filled
    function = sql(f"invoke(lambda {', '.join(f'_{name}' for name in lambda_values)}: body)", body=filled)
    invoked = make.call("invoke", *tree.arguments_of(function), *lambda_values.values())
    while tree.function_of(filled) == "invoke" and not is_typed(filled):
        filled = tree.arguments_of(filled)[0]["expr"]
    return typed(invoked, scope.type(filled)) if filled["class"] == "CAST" or is_typed(filled) else invoked


def _is_own(node: Node) -> bool:
    return bool(tree.function_of(node)) and tree.path_of(node)[0] == OWN


@cache
def _expanded_for_any_type(definition: Definition) -> Node | None:
    """Return a body with its calls of other definitions expanded, or None if that depends on the arguments' types."""
    body = sql(definition.body)
    for part in filter(_is_own, tree.walk(body)):
        first, *others = DEFINITIONS.get(called(part)) or [definition]
        if first is definition or others or not called(part).startswith("_") or not _expanded_for_any_type(first):
            return None
        if any(parameter.kinds != ("any",) for parameter in first.parameters):
            return None
    if any(tree.name_of(part) == _ELEMENT or tree.function_of(part) in _AGGREGATES for part in tree.walk(body)):
        return None
    scope = Scope(lambda _: [], {}, lambda call, scope: inline(call, scope, only_added=False) or call, lambda _: [])
    expanded: Node = untyped(filled(definition.body, scope))
    return expanded


def _is_constant(node: Node) -> bool:
    return node["class"] == "CONSTANT" or (node["class"] == "CAST" and _is_constant(node["child"]))


def _must_bind(body: Node, values: dict[str, Node]) -> bool:
    """Return whether the arguments must be passed to a lambda, rather than be written wherever the body uses them.

    A volatile one would be evaluated twice, a large one would make nested calls grow exponentially or nest too
    deeply, and DuckDB allows no subquery or set within a lambda of the body.
    """
    used = [tree.name_of(part) for part in tree.walk(body)]
    has_lambda = tree.contains(body, "LAMBDA")
    for name, value in values.items():
        parts = [part for part in tree.walk(value) if "class" in part]
        functions = {tree.function_of(part) for part in parts}
        if len(parts) > _LARGEST_NESTED and tree.contains(value, "LAMBDA"):
            return True
        if used.count(name) > 1 and (len(parts) > _LARGEST_REPEATED or functions & DRAWING):
            return True
        if (has_lambda or used.count(name) > 1) and "unnest" in functions:
            return True
        if has_lambda and tree.contains(value, "SUBQUERY", "WINDOW"):
            return True
        if (has_lambda or used.count(name) > 1) and any(each.startswith(RESERVED_PREFIX) for each in functions):
            return True  # The catalog's macros hold subqueries.
    return False


def _with_clauses(aggregate: Node, call: Node) -> Node:
    """Give an aggregate in a definition the DISTINCT, FILTER, ORDER BY and OVER of the call."""
    clauses = {key: value for key, value in call.items() if key not in ("schema", "known_type")}
    return make.renamed(clauses, tree.function_of(aggregate)) | {"arguments": aggregate["arguments"], "alias": ""}


def filled(expression: str, scope: Scope, **parts: Node) -> Node:
    """Return the tree of some SQL, with these nodes in it and its calls of definitions expanded."""

    def fill(node: Node) -> Node | None:
        if (name := tree.name_of(node)) in parts:
            return parts[name] | {"alias": ""}
        return scope.rewrite(tree.inside(node, fill)) if _is_own(node) else None

    filled: Node = tree.transform(sql(expression), fill)
    return filled


def applied(function: str, values: list[Node], scope: Scope) -> list[Node]:
    return [filled(f"pg.{function}(x)", scope, x=value) for value in values]


def without_invocations(node: Node) -> Node:
    """Return an expression with the arguments of each `invoke` written into its lambda's body."""
    node = tree.inside(node, without_invocations)
    if tree.function_of(node) != "invoke":
        return node
    function, *values = tree.arguments_of(node)
    names = [tree.name_of(each) for each in row_members(function["lhs"]) or [function["lhs"]]]
    return make.substituted(function["expr"], dict(zip(names, values, strict=True))) | {"alias": node["alias"]}
