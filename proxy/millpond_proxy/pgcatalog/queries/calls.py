"""Rewrites the function calls of a catalog query that need the types of their arguments."""

from sqlglot import exp

from millpond_dialect.errors import SqlError, State
from millpond_proxy.pgcatalog.definitions import Function
from millpond_proxy.pgcatalog.queries.conversions import as_names, as_text, coerced
from millpond_proxy.pgcatalog.queries.inference import Inference
from millpond_proxy.pgcatalog.queries.syntax import function_of, native, plain_call
from millpond_proxy.pgcatalog.types import TYPES, VECTORS

# These take the text of their arguments, which for a regclass is its name.
_PRINTING = frozenset(
    {"format", "concat", "concat_ws", "array_to_string", "quote_literal", "quote_nullable", "to_json", "to_jsonb"}
    | {f"{kind}_build_{shape}" for kind in ("json", "jsonb") for shape in ("object", "array")}
)


def rewrite_call(node: exp.Anonymous, types: Inference) -> exp.Expr | None:
    if (name := plain_call(node)) in _PRINTING:
        printed = as_text if name.startswith(("format", "concat")) else as_names
        node.set("expressions", [printed(argument, types.type_of(argument)) for argument in node.expressions])
    if node.name.lower() == "pg_typeof" and (known := TYPES.get(types.common(node.expressions) or "")):
        node.append("expressions", exp.Literal.string(known.sql_name))  # DuckDB holds an oid as an integer.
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
    if arguments and parameters[0].type in ("anyarray", "_text"):
        arguments[0] = coerced(arguments[0], "_text")
    return arguments
