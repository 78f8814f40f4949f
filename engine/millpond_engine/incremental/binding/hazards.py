"""Which conditions compare columns directly, and which can never raise an error."""

import re
from collections.abc import Mapping

from millpond_engine.analysis.tree import Node
from millpond_engine.incremental.binding import syntax
from millpond_engine.incremental.sql import alike
from millpond_engine.names import Column

_INTEGER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_OPERANDS = {"COMPARISON": ("left", "right"), "BETWEEN": ("input", "lower", "upper")}
_LOGIC = ("CONJUNCTION_AND", "CONJUNCTION_OR", "OPERATOR_NOT")


def equated(node: Node, columns: Mapping[str, Column]) -> tuple[str, str] | None:
    if node["type"] != "COMPARE_EQUAL" or node["class"] != "COMPARISON":
        return None
    left, right = (columns.get(syntax.name_of(node[side]) or "") for side in ("left", "right"))
    return (left.name, right.name) if left and right and _comparable(left, right) else None


def harmless(node: Node, columns: Mapping[str, Column]) -> bool:
    if node["type"] in _LOGIC:
        return all(harmless(child, columns) for child in node["children"])
    if node["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
        return syntax.name_of(node["children"][0]) is not None
    if node["class"] not in _OPERANDS:
        return bool(node["class"] == "CONSTANT")
    operands = [_typed(node[key], columns) for key in _OPERANDS[node["class"]]]
    first = operands[0]
    return first is not None and all(each and _comparable(first, each) for each in operands)


def _typed(node: Node, columns: Mapping[str, Column]) -> Column | None:
    if node["class"] == "CONSTANT":
        type_ = {"INTEGER": "BIGINT", "STRING": "VARCHAR"}.get(node["literal"]["kind"])
        return Column("", type_) if type_ else None
    return columns.get(syntax.name_of(node) or "")


def _comparable(first: Column, second: Column) -> bool:
    return alike(first, second) or all(_INTEGER.fullmatch(each.type) for each in (first, second))
