"""The fields of dates and times, their sums with intervals, and time zones that are given as offsets."""

import re

from millpond_dialect.quoting import fold
from millpond_engine.duck.parsing import evaluate
from millpond_engine.query.postgres.calls import filled
from millpond_engine.query.postgres.nodes import (
    bare,
    called,
    cast,
    constant_text,
    row_members,
    sql,
    unsupported,
)
from millpond_engine.query.postgres.types import Scope, typed, untyped
from millpond_engine.query.syntax import make, parser, tree
from millpond_engine.query.syntax.tree import Node

_FRACTIONAL = {
    **dict.fromkeys(("second", "seconds", "sec", "secs", "s"), "microsecond(x) * 0.000001"),
    **dict.fromkeys(("millisecond", "milliseconds", "ms", "msec", "msecs"), "microsecond(x) * 0.001"),
}
_EPOCH = "CAST(epoch_us(x) AS DECIMAL(19, 0)) * 0.000001"
_PLAIN_UNITS = frozenset({"second", "minute", "hour", "day", "week", "month", "quarter", "year"})
_OFFSET = re.compile(r"(?:utc|gmt)?([+-]?)(\d{1,2})(?::(\d\d))?", re.IGNORECASE)
# PostgreSQL reads these as fixed offsets, in hours west of Greenwich. DuckDB reads them as regions with summer time.
_ABBREVIATIONS = {"est": 5, "edt": 4, "cst": 6, "cdt": 5, "mst": 7, "mdt": 6, "pst": 8, "pdt": 7, "wet": 0}
_ABBREVIATIONS |= {"cet": -1, "cest": -2, "met": -1, "eet": -2, "eest": -3, "bst": -1, "ist": -2, "jst": -9}


def field_of(name: Node, kind: str) -> str:
    """Return the SQL for a field of `x`, which is of this kind, as an exact number."""
    field = fold(constant_text(name, "a field of a date"))
    if field == "epoch":
        return "CAST(epoch(x) AS DECIMAL(18, 6))" if kind in ("interval", "time") else _EPOCH
    if field == "julian" or not field.replace("_", "").isalpha():
        raise unsupported(f'the field "{field}"')
    if kind == "interval" and field == "quarter":
        return "CAST(month(x) // 3 + 1 AS DECIMAL(18, 0))"
    return _FRACTIONAL.get(field, f"CAST(main.date_part('{field}', x) AS DECIMAL(18, 0))")


def plain_unit(call: Node, scope: Scope) -> Node:
    """Return the unit of `date_trunc` as it is, if it is a constant that needs no check. Partitions depend on that."""
    [unit] = tree.arguments_of(call)
    return unit if fold(tree.text_of(unit) or "") in _PLAIN_UNITS else filled("pg._checked_unit(x)", scope, x=unit)


def offset_west(zone: Node) -> Node | None:
    """Return the interval by which a constant zone such as '+02' is behind UTC, or None if the zone is a name."""
    text = (tree.text_of(bare(zone)) or "").strip()
    if fold(text) in _ABBREVIATIONS:
        return sql(f"to_hours({_ABBREVIATIONS[fold(text)]})")
    found = _OFFSET.fullmatch(text)
    return found and sql(f"to_minutes({found[1].strip('+')}{int(found[2]) * 60 + int(found[3] or 0)})")


def field(node: Node, scope: Scope) -> Node | None:
    arguments = tree.arguments_of(node)
    if len(arguments) != 2 or scope.kind(arguments[0]) == "array":
        return None
    value = sql(field_of(arguments[0], scope.kind(arguments[1])), x=arguments[1])
    return value if called(node) == "extract" else cast(value, "DOUBLE")


def at_time_zone(node: Node, scope: Scope) -> Node | None:
    arguments = tree.arguments_of(node)
    if len(arguments) != 2 or not (west := offset_west(arguments[0])):
        return None
    return filled("pg.timezone(-west, x)", scope, west=west, x=arguments[1])


def moved(operator: str, operands: list[Node], scope: Scope) -> Node | None:
    """Translate a timestamptz plus or minus an interval that may have both days or months, and a time."""
    moment, span = operands if scope.kind(operands[0]) == "timestamptz" else operands[::-1]
    if (scope.kind(moment), scope.kind(span)) != ("timestamptz", "interval") or operator not in "+-":
        return None
    parts = [each for each in tree.walk(span) if "class" in each and each["class"] not in ("CONSTANT", "CAST", "TYPE")]
    if all(each.get("is_operator") or called(each).startswith(("to_", "trunc")) for each in parts):
        is_mixed = untyped(filled("pg._is_mixed(x)", scope, x=span))
        if not evaluate(parser.render_expression(is_mixed)):
            return None  # A rolling window is recognised in this form.
    span = sql("-x", x=span) if operator == "-" else span
    return typed(filled("pg._moved(x, span)", scope, x=moment, span=span), scope.type(moment))


def overlaps(node: Node, scope: Scope) -> Node | None:
    ends = [end for period in tree.arguments_of(node) for end in row_members(period)]
    if len(ends) != 4:
        return None
    for index in (1, 3):
        if scope.kind(ends[index]) == "interval":
            ends[index] = sql("a + b", a=ends[index - 1], b=ends[index])
    return scope.rewrite(make.call("_overlaps", *ends))


def hours_west(node: Node, scope: Scope) -> Node:
    """Return the expression for the offset of a zone's abbreviation, which is NULL for any other text."""
    cases = " ".join(f"WHEN '{name}' THEN {hours}" for name, hours in _ABBREVIATIONS.items())
    return sql(f"CASE lower(x) {cases} END", x=tree.arguments_of(node)[0])
