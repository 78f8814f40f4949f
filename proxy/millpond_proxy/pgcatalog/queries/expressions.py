"""The expressions that mean something else in DuckDB, each with the rule that keeps PostgreSQL's meaning."""

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from millpond_dialect.errors import SqlError, State
from millpond_proxy.pgcatalog.definitions import Function
from millpond_proxy.pgcatalog.queries.conversions import as_names, as_text, convert
from millpond_proxy.pgcatalog.queries.inference import Inference, sources_of
from millpond_proxy.pgcatalog.queries.syntax import bare, call, cast, function_of, native, relation_of, type_name
from millpond_proxy.pgcatalog.spelling import RENAMED_PREFIX, duckdb_name
from millpond_proxy.pgcatalog.types import REFERENCES, VECTORS, element_of

_FORMAT_FIELD = re.compile(r"%(?:(\d+)\$)?(.?)", re.DOTALL)
_FORMAT_FUNCTIONS = {"s": None, "I": "quote_ident", "L": "quote_nullable"}
_COMPARISONS = (
    exp.EQ,
    exp.NEQ,
    exp.NullSafeEQ,
    exp.NullSafeNEQ,
    exp.ArrayContainsAll,
    exp.ArrayContainedBy,
    exp.ArrayOverlaps,
)
_ANY_ITEM = "__millpond_pattern"
# Every row of a catalog relation is as old as the database, as far as these can tell.
_SYSTEM_COLUMNS = {"xmin": 2, "xmax": 0}


def rewrite_expressions(tree: exp.Query, types: Inference) -> None:
    """From the leaves up. A replacement takes over the type of the node that it replaces."""
    nodes = list(tree.dfs())
    for node in nodes:
        if isinstance(
            node, exp.Condition | exp.Alias | exp.Subquery | exp.Bracket | exp.Dot | exp.Order | exp.Distinct
        ):
            types.type_of(node)
    for node in reversed(nodes):
        if rule := _RULES.get(type(node)):
            name, parent, key, index = types.type_of(node), node.parent, node.arg_key, node.index
            replacement = rule(node, types)
            if replacement is not None and parent and key:
                parent.set(key, replacement, index)
                types.assume(replacement, name)


def _cast(node: exp.Cast, types: Inference) -> exp.Expr | None:
    target = type_name(node.to)
    return convert(node.this, types.type_of(node.this), target) if target else None


def _coerced(node: exp.Expr, target: str | None) -> exp.Expr:
    """A string constant takes the type of what it is compared with."""
    needs_conversion = target in REFERENCES or element_of(target)
    return convert(node, None, target) if target and needs_conversion and bare(node).is_string else node


def _comparison(node: exp.Binary, types: Inference) -> None:
    left, right = node.this, node.expression
    if is_quantifier(right):
        items = quantified(right)
        if bare(items).is_string:
            items.replace(convert(items.copy(), None, f"_{types.type_of(left) or 'text'}"))
        return
    node.set("this", _coerced(left, types.type_of(right)))
    node.set("expression", _coerced(right, types.type_of(left)))


def is_quantifier(node: exp.Expr) -> bool:
    return isinstance(node, exp.Any | exp.All) or (isinstance(node, exp.Anonymous) and node.name.lower() == "all")


def quantified(node: exp.Expr) -> exp.Expr:
    """What is inside ANY(..) or ALL(..)."""
    return bare(node.expressions[0] if isinstance(node, exp.Anonymous) else node.this)


def _in(node: exp.In, types: Inference) -> None:
    node.set("expressions", [_coerced(item, types.type_of(node.this)) for item in node.expressions])


def _like(node: exp.Binary, types: Inference) -> exp.Expr | None:
    """The backslash is PostgreSQL's escape character, and DuckDB has none."""
    if isinstance(node.parent, exp.Escape):
        return None
    return _over_patterns(node, lambda test: exp.Escape(this=test, expression=exp.Literal.string("\\")))


def _over_patterns(node: exp.Binary, finish: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
    """DuckDB has no `LIKE ANY (array)` or `~ ALL (array)`."""
    quantifier = node.expression
    if not is_quantifier(quantifier):
        return finish(node)
    node.set("expression", exp.column(_ANY_ITEM))
    test = exp.Lambda(this=finish(node), expressions=[exp.to_identifier(_ANY_ITEM)], colon=True)
    results = native("list_transform", _coerced(quantified(quantifier), "_text"), test)
    is_any = isinstance(quantifier, exp.Any)
    return native(
        "coalesce", native("list_bool_or" if is_any else "list_bool_and", results), exp.Boolean(this=not is_any)
    )


def _similar(node: exp.SimilarTo, types: Inference) -> exp.Expr:
    return native("regexp_matches", node.this, call("_similar_pattern", node.expression))


def _division(node: exp.Div, types: Inference) -> exp.Expr:
    """DuckDB's `//` truncates only when both sides are integers."""
    return exp.IntDiv(this=node.this, expression=node.expression)


def _concatenation(node: exp.DPipe, types: Inference) -> exp.Expr | None:
    left, right = types.type_of(node.this), types.type_of(node.expression)
    if not element_of(left) and not element_of(right):
        node.set("this", as_names(node.this, left))
        node.set("expression", as_names(node.expression, right))
    elif right and not element_of(right):
        return native("list_append", node.this, node.expression)
    elif left and not element_of(left):
        return native("list_prepend", node.this, node.expression)
    return None


def _concat(node: exp.Func, types: Inference) -> None:
    node.set("expressions", [as_text(item, types.type_of(item)) for item in node.expressions])


def _subscript(node: exp.Bracket, types: Inference) -> None:
    if types.type_of(node.this) in VECTORS:
        index = node.expressions[0]
        for bound in [index.this, index.expression] if isinstance(index, exp.Slice) else [index]:
            if bound:
                bound.replace(exp.Add(this=exp.Paren(this=bound.copy()), expression=exp.Literal.number(1)))


def _substring(node: exp.Substring, types: Inference) -> exp.Expr | None:
    start = node.args.get("start")
    is_pattern = start is not None and start.is_string and not node.args.get("length")
    return call("_substring_matching", node.this, start) if start and is_pattern else None


def _column(node: exp.Column, types: Inference) -> exp.Expr | None:
    select = node.find_ancestor(exp.Select)
    if select is None or node.name not in ("tableoid", *_SYSTEM_COLUMNS):
        return None
    relations = (relation_of(source) for source in sources_of(select) if node.table in ("", source.alias_or_name))
    relation = next(filter(None, relations), None)
    return relation and cast(exp.Literal.number(_SYSTEM_COLUMNS.get(node.name, relation.oid)), "oid")


def _function(node: exp.Anonymous, types: Inference) -> exp.Expr | None:
    if node.name.startswith(RENAMED_PREFIX):
        name = duckdb_name(node.name)
        arguments = [as_names(argument, types.type_of(argument)) for argument in node.expressions]
        return _format(arguments) if name == "format" else native(name, *arguments)
    function = function_of(node)
    if function is None:
        return None
    node.set("expressions", _arguments(node, function, types))
    return native("unnest", node) if function.is_set and not node.meta.get("stays_a_list") else None


def _arguments(node: exp.Anonymous, function: Function, types: Inference) -> list[exp.Expr]:
    arguments, parameters = list(node.expressions), function.parameters
    if not sum(each.default is None for each in parameters) <= len(arguments) <= len(parameters):
        raise SqlError(State.UNDEFINED_FUNCTION, f"function {function.name} does not take {len(arguments)} arguments")
    first = types.type_of(arguments[0]) if arguments else None
    if first in VECTORS and parameters[-1].name == "lowest":
        arguments.append(exp.Literal.number(0))
    if function.name == "array_to_string":
        arguments[0] = as_names(arguments[0], first)
    if arguments and parameters[0].type in ("anyarray", "_text"):
        arguments[0] = _coerced(arguments[0], "_text")
    return arguments


def _format(arguments: list[exp.Expr]) -> exp.Expr:
    """`format('%I.%s', a, b)` becomes `concat(quote_ident(a), '.', b)`."""
    template = arguments[0] if arguments else exp.null()
    while isinstance(template, exp.Cast | exp.Paren):
        template = template.this
    if not template.is_string:
        raise SqlError(State.FEATURE_NOT_SUPPORTED, "format() in a catalog query needs a constant format string")
    text, end, position = template.name, 0, 0
    pieces: list[exp.Expr] = []
    for field in _FORMAT_FIELD.finditer(text):
        pieces.append(exp.Literal.string(text[end : field.start()] + ("%" if field[2] == "%" else "")))
        end = field.end()
        if field[2] != "%":
            position = int(field[1] or position + 1)
            if field[2] not in _FORMAT_FUNCTIONS or not 0 < position < len(arguments):
                raise SqlError(State.INVALID_PARAMETER_VALUE, f'format() cannot fill in "{field[0]}"')
            value, quoting = cast(arguments[position].copy(), "text"), _FORMAT_FUNCTIONS[field[2]]
            pieces.append(call(quoting, value) if quoting else value)
    return native("concat", *pieces, exp.Literal.string(text[end:]))


_RULES: dict[type[exp.Expr], Callable[[Any, Inference], exp.Expr | None]] = {
    **dict.fromkeys(_COMPARISONS, _comparison),
    **dict.fromkeys((exp.Like, exp.ILike), _like),
    **dict.fromkeys((exp.RegexpLike, exp.RegexpILike), lambda node, _: _over_patterns(node, lambda test: test)),
    **dict.fromkeys((exp.Concat, exp.ConcatWs), _concat),
    exp.Anonymous: _function,
    exp.Bracket: _subscript,
    exp.Cast: _cast,
    exp.Column: _column,
    exp.Div: _division,
    exp.DPipe: _concatenation,
    exp.In: _in,
    exp.SimilarTo: _similar,
    exp.Substring: _substring,
}
