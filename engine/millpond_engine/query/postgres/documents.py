"""The JSON functions that take any number of arguments, or rows."""

from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.declared import JSONB
from millpond_engine.duck.parsing import evaluate
from millpond_engine.query.postgres.calls import applied, filled
from millpond_engine.query.postgres.nodes import called, cast, row_members, unsupported
from millpond_engine.query.postgres.types import Scope, untyped
from millpond_engine.query.postgres.whole_rows import if_joined
from millpond_engine.query.syntax import make, parser, tree
from millpond_engine.query.syntax.tree import Node

WRITERS = frozenset(
    {"to_json", "to_jsonb", "row_to_json"}
    | {f"{kind}_{name}" for kind in ("json", "jsonb") for name in ("agg", "object_agg", "build_object", "build_array")}
)
"""The functions that write values of any type as JSON."""


def json_object(node: Node, scope: Scope) -> Node:
    arguments = tree.arguments_of(node)
    if len(arguments) % 2:
        raise SqlError(State.INVALID_PARAMETER_VALUE, "argument list must have even number of elements")
    pairs = zip(arguments[::2], arguments[1::2], strict=True)
    members = [filled("pg._json_member(key, value)", scope, key=key, value=value) for key, value in pairs]
    return _built(node, "_spaced_object", members, scope)


def refuse_paired_arrays(node: Node, scope: Scope) -> None:
    """Raise 0A000 for PostgreSQL's `json_object(keys, values)`. DuckDB's would make one member of the two arrays."""
    keys = tree.arguments_of(node)[:1]
    if any(scope.kind(each) == "array" or (tree.text_of(each) or "").startswith("{") for each in keys):
        raise unsupported("json_object of arrays", "Use json_object_agg over unnest.")


def json_array(node: Node, scope: Scope) -> Node:
    return _built(node, "_spaced_array", applied("_json_text", tree.arguments_of(node), scope), scope)


def _built(node: Node, function: str, texts: list[Node], scope: Scope) -> Node:
    document = f"pg.{function}(texts)"
    body = f"pg._jsonb({document})" if called(node).startswith("jsonb") else document
    built = filled(body, scope, texts=cast(make.call("list_value", *texts), "VARCHAR[]"))
    if any(each["class"] != "CONSTANT" for each in tree.arguments_of(node)):
        return built
    # A constant can be a column's default, in which DuckDB allows no lambda.
    return cast(make.constant(evaluate(parser.render_expression(untyped(built)))), scope.type(built))


def json_path(node: Node, scope: Scope) -> Node | None:
    document, *steps = tree.arguments_of(node) or [make.constant(None)]
    if any((tree.text_of(step) or "").startswith(("$", "/")) for step in steps) and called(node).startswith("json_"):
        return None
    operator = "#>>" if called(node).endswith("_text") else "#>"
    if called(node).startswith("jsonb"):
        document = scope.rewrite(cast(document, JSONB))
    return filled(f'pg."{operator}"(x, path)', scope, x=document, path=cast(make.call("list_value", *steps), "TEXT[]"))


def with_rows_written(call: Node, scope: Scope) -> Node:
    """Convert the members of each row among a call's arguments, which DuckDB would write in its own way."""
    arguments = zip(call["arguments"], tree.arguments_of(call), strict=True)
    return call | {
        "arguments": [argument | {"expression": _written_row(value, scope)} for argument, value in arguments]
    }


def _written_row(value: Node, scope: Scope) -> Node:
    members = {f"f{number}": _written_row(each, scope) for number, each in enumerate(row_members(value), 1)}
    members = members or {name: make.column(tree.name_of(value), name) for name in scope.row_columns(value)}
    written = dict(zip(members, applied("_json", list(map(scope.padded, members.values())), scope), strict=True))
    struct = make.struct({name: each | {"alias": name} for name, each in written.items()}) if members else None
    return if_joined(value, struct, scope) if struct else value
