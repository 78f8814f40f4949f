"""The casts that PostgreSQL performs differently: those to and from text, and those that shorten a value."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.array_text import Element, parse_array
from millpond_dialect.postgres.bytea import hex_bytes, is_hex
from millpond_dialect.postgres.declared import CHAR, JSONB, VARCHAR, is_jsonb
from millpond_dialect.postgres.jsonb_text import jsonb_text
from millpond_dialect.quoting import fold, quote_text
from millpond_engine.duck.parsing import evaluate
from millpond_engine.query.postgres.binary_constants import as_bytes, has_hex
from millpond_engine.query.postgres.markers import ROUNDED
from millpond_engine.query.postgres.nodes import cast, sql, with_arguments
from millpond_engine.query.postgres.tracing import is_type
from millpond_engine.query.postgres.types import OPAQUE, TIME_KINDS, UNKNOWN, Scope, element_of, kind_of, typed, untyped
from millpond_engine.query.syntax import make, parser, tree
from millpond_engine.query.syntax.tree import Node

_READERS = {"int": "_read_integer", "bool": "_read_boolean", "bytea": "_read_bytea", "interval": "_read_interval"}
_READERS |= dict.fromkeys(("date", "timestamp", "timestamptz"), "_read_date")
_READERS["time"] = "_read_time"
_READ_ALIKE = {
    **dict.fromkeys(
        ("date", "timestamp", "timestamptz"), r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d+(\.\d{0,6})?([-+][\d:]+|Z)?)?"
    ),
    "time": r"[\d:]+(\.\d{0,6})?",
    "interval": r"(?!\s*\d+(\s*$| +\d+:))[^-+P]*",
    "int": r"-?\d+",
    "bool": "t|f|true|false",
    "bytea": r"[^\\]*",
    "array": r"\s*\[.*",
}
_DAYS = {"now": "now()", "today": "today()", "tomorrow": "today() + 1", "yesterday": "today() - 1"}
_FLOAT_DIGITS = {"FLOAT": 6, "DOUBLE": 15}


def rewrite_cast(node: Node, scope: Scope) -> Node:
    value, type_node = node["child"], node["type_expr"]
    if node.get("try_cast"):
        return node
    if (name := type_node["type_name"]).endswith(ROUNDED):
        exact = scope.rewrite(cast(value, name.removesuffix(ROUNDED)))
        rounded = scope.rewrite(sql("pg._rounded_seconds(x, digits)", x=exact, digits=type_node["children"][0]))
        return typed(rounded, scope.type(exact))
    if fold(type_node["type_name"]) == "name" and scope.kind(node) == OPAQUE:
        return scope.rewrite(cast(value, "VARCHAR"))
    if fold(tree.path_of(type_node)[0]) == "pg_catalog":
        node = node | {"type_expr": type_node | {"schema": "", "qualified_name": {"path": tree.path_of(type_node)[1:]}}}
    target = scope.type(node)
    kind = kind_of(target)
    if kind == "text":
        is_text = scope.kind(value) in ("text", UNKNOWN) and value["class"] == "PARAMETER"
        text = node if is_text else node | {"child": scope.rewrite(sql("pg._text(x)", x=value))}
        text = make.call("left", text, type_node["children"][0]) if type_node.get("children") else text
        return node | {"child": sql("rtrim(x, ' ')", x=text)} if is_type(type_node, CHAR) else text
    if target == "TIME" and scope.kind(value) == "timestamptz":
        return node | {"child": cast(value, "TIMESTAMP")}
    if target == JSONB:
        return _to_jsonb(node, scope)
    if kind not in (*_READERS, "array", "numeric"):
        return node
    source, constant = scope.kind(value), tree.text_of(value)
    if kind == "array":
        return _to_array(node, target, scope)
    if source == "float" and kind == "numeric":
        return node | {"child": sql(f"printf('%.{_FLOAT_DIGITS[scope.type(value)]}g', x)", x=value)}
    if source == "json" and kind in ("int", "numeric", "bool"):
        expected = make.constant("boolean" if kind == "bool" else "number")
        return node | {"child": scope.rewrite(sql("pg._json_scalar(x, kind)", x=value, kind=expected))}
    if kind == "bytea" and constant is not None and is_hex(constant):
        return sql(hex_bytes(constant))
    if _READERS.get(kind) == "_read_date" and (day := _DAYS.get(fold(constant or "").strip())):
        return node | {"child": sql(day)}
    if kind in _READERS and (source == "text" if constant is None else not is_read_alike(constant, kind)):
        if constant is None or kind == "bytea":
            read = scope.rewrite(sql(f"pg.{_READERS[kind]}(x)", x=value))
        else:
            respell_constants([constant], kind, scope)
            read = make.constant(scope.respelled[kind, constant])
        is_long = constant is None or re.search(r"\.\d{7}", constant)
        if kind in ("time", "timestamp", "timestamptz") and is_long:
            return typed(scope.rewrite(sql("pg._with_rounding(x, text)", x=node | {"child": read}, text=value)), target)
        return node | {"child": read}
    return node


def respell_constants(constants: Iterable[str], kind: str, scope: Scope) -> None:
    """Put into the scope how DuckDB must be given these constants of one kind. Many take hardly longer than one."""
    texts = [each for each in constants if (kind, each) not in scope.respelled and not is_read_alike(each, kind)]
    if texts and kind in _READERS and kind != "bytea":
        read = scope.rewrite(sql(f"pg.{_READERS[kind]}(x)", x=typed(make.column("_constant"), "VARCHAR")))
        listed = ", ".join(map(quote_text, texts))
        found = evaluate(f"list_transform([{listed}], lambda _constant: {parser.render_expression(untyped(read))})")
        scope.respelled.update({(kind, text): str(each) for text, each in zip(texts, found, strict=True)})


def _to_jsonb(node: Node, scope: Scope) -> Node:
    value = node["child"]
    if (constant := tree.text_of(value)) is not None:
        return node | {"child": make.constant(jsonb_text(constant))}
    if value["class"] == "PARAMETER" and value["identifier"].isdecimal():
        scope.jsonb_parameters.add(int(value["identifier"]))
    if scope.type(value) == JSONB or tree.literal_kind(value) == "NULL_LITERAL":
        return node
    return scope.rewrite(sql("pg._jsonb(CAST(x AS JSON))", x=value))


def is_read_alike(constant: str, kind: str) -> bool:
    """Return whether both systems are sure to read a constant alike as this kind of value, so that it can stay one."""
    return kind not in _READ_ALIKE or re.fullmatch(_READ_ALIKE[kind], constant, re.DOTALL) is not None


def _to_array(node: Node, target: str, scope: Scope) -> Node:
    value, element = node["child"], element_of(target)
    if (constant := tree.text_of(value)) is not None and not constant.lstrip().startswith("["):
        if (items := parse_array(constant)) is None:
            raise SqlError(State.INVALID_TEXT_REPRESENTATION, f'malformed array literal: "{constant}"')
        array = _constant_array(items, jsonb_text if is_jsonb(target) else str)
        return node | {"child": as_bytes(array) if target.startswith("BLOB") else array}
    if (missing := scope.type(value).count("[]") - target.count("[]")) > 0 and scope.kind(value) == "array":
        return scope.rewrite(cast(value, target + "[]" * missing))  # `text[]` has any number of dimensions.
    if element == JSONB and scope.kind(value) == "array" and scope.type(value) != target:
        return scope.rewrite(sql("pg._each_jsonb(CAST(x AS JSON[]))", x=value))
    if scope.kind(value) == "text" and kind_of(element) != "array":
        return node | {"child": scope.rewrite(sql("pg._read_array(x)", x=value))}
    return node


def _constant_array(items: Element, read: Callable[[str], str]) -> Node:
    if isinstance(items, list):
        return make.call("list_value", *(_constant_array(item, read) for item in items))
    return make.constant(None if items is None else read(items))


def coerced(value: Node, target: str, scope: Scope) -> Node:
    """Return a value of unknown type as one of the target type, and any other value as it is."""
    if scope.type(value) != UNKNOWN or kind_of(target) in ("text", "other", "record", UNKNOWN, OPAQUE):
        return value
    if kind_of(target) == "numeric":
        text = (tree.text_of(value) or "").strip()
        is_number = text.removeprefix("-").replace(".", "", 1).isdecimal() and text.isascii()
        return sql(text if "." in text else f"{text}.0") if is_number else cast(value, "DECIMAL(38, 10)")
    return scope.rewrite(cast(value, target))


def assigned(value: Node, target: str, scope: Scope, *, only_bytes: bool) -> Node:
    """Return a value that is to be stored in a column of this type, cast wherever DuckDB's own cast would differ."""
    if target.startswith("BLOB") and has_hex(value):
        return as_bytes(value)
    if only_bytes or target == OPAQUE:
        return value
    if (constant := tree.text_of(value)) is not None:
        return value if is_read_alike(constant, kind_of(target)) else coerced(value, target, scope)
    if is_parsed_from_text(target):
        refuse_text(scope.type(value), target, scope)
    is_spelled_differently = target == "VARCHAR" and scope.kind(value) in ("float", "interval", "bytea", "array")
    return scope.rewrite(cast(value, target)) if is_spelled_differently else value


def is_parsed_from_text(target: str) -> bool:
    """Return whether DuckDB would store text in a column of this type by rules of its own, such as rounding it."""
    return kind_of(target) in ("int", "numeric", "float", "bool", "interval", *TIME_KINDS)


def refuse_text(given: str, target: str, scope: Scope) -> None:
    """Raise PostgreSQL's error if a value of the `given` type is text that is to be stored in such a column."""
    if given == "VARCHAR" and is_parsed_from_text(target):
        message = f"a column is of type {scope.postgres_name(target)}, but its expression is of type text"
        raise SqlError(State.DATATYPE_MISMATCH, message, hint="Cast the expression.")


def type_name(call: Node, scope: Scope) -> Node | None:
    """Give `pg_typeof` the name of its argument's type."""
    value, *others = tree.arguments_of(call) or [call]
    if others or (found := scope.type(value)) == OPAQUE:
        return None
    if found.rstrip("[]") == "VARCHAR":
        limited = (x for x in (CHAR, VARCHAR) if replace(scope.tracer, declared=x, is_strict=True).has_type(value))
        found = found.replace("VARCHAR", next(limited, "VARCHAR"))
    name = found if found == UNKNOWN else scope.postgres_name(found)
    return scope.rewrite(with_arguments(call, value, make.constant(name)))
