"""What a stage keeps of each aggregate, and how a group's changes are folded into that."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from millpond_engine.incremental.sql import Expression, all_of, columns_of, expression
from millpond_engine.names import WEIGHT, Column

_ADDED, _REMOVED = f"FILTER ({WEIGHT} > 0)", f"FILTER ({WEIGHT} < 0)"
_EXACT_SUM = re.compile(r"HUGEINT|DECIMAL\(38,\d+\)")
_FIXED_ONE = f"{2**62}e0"
_EXTREMES = {"min": "min", "bool_and": "min", "max": "max", "bool_or": "max"}


@dataclass(frozen=True)
class Call:
    """An aggregate. `argument` is set for count, sum and the like, with one argument and without DISTINCT,
    and for arg_min and arg_max, which choose it `by` their second.

    `sum_type` is the type of the argument's sum, for an average. DuckDB works one out in extended precision, or,
    when it `divides`, from the sum and the count as doubles.
    """

    function: str
    whole: Expression
    column: Column
    argument: Expression | None = None
    condition: Expression | None = None
    by: Expression | None = None
    sum_type: str = ""
    divides: bool = True

    @property
    def uses(self) -> frozenset[str]:
        return columns_of(each for each in (self.whole, self.argument, self.condition) if each)

    def of(self, function: str) -> str:
        arguments = ", ".join(each.sql for each in (self.argument, self.by) if each)
        return f"{function}({arguments})" + (f" FILTER ({self.condition.sql})" if self.condition else "")


@dataclass(frozen=True)
class Part:
    """One value per group. `merged` and `stale` aggregate `{0}` over the stored value and those of the changes.

    A group is recomputed when `stale` holds. A part without `merged` always is.
    """

    initial: str
    merged: str | None = None
    stale: str | None = None


def exact_total(initial: str) -> Part:
    return Part(initial, f"sum({{0}} * {WEIGHT})")


def _extreme(initial: str, function: str) -> Part:
    merged, lost = f"{function}({{0}}) {_ADDED}", f"{function}({{0}}) {_REMOVED}"
    reaches = "<=" if function == "min" else ">="
    return Part(initial, merged, f"{lost} IS NOT NULL AND ({lost} {reaches} {merged}) IS NOT FALSE")


ROW_COUNT = exact_total("count(*)")
Keep = Callable[[Part], str]


def row_count(column: Column) -> Call:
    return Call("count", expression("count(*)"), column, expression("1"))


def accumulates(call: Call) -> bool:
    return call.argument is not None


def accumulate(call: Call, keep: Keep) -> str:
    """The aggregate's value from the stage's columns. `keep` adds a part to the stage and gives its column."""
    if not accumulates(call):
        return keep(Part(call.whole.sql))
    if call.by:
        return _chosen(call, keep)
    if call.function in _EXTREMES:
        return keep(_extreme(call.of(call.function), _EXTREMES[call.function]))
    counts_rows = call.of("count") == "count(1)"
    count = keep(ROW_COUNT if counts_rows else exact_total(call.of("count")))
    if call.function == "count":
        return f"CAST({count} AS BIGINT)"
    if call.function == "avg":
        value = _average(call, _total(call, "sum", call.sum_type, keep), count)
    else:
        value = _total(call, call.function, call.column.type, keep)
    return f"CASE WHEN {count} > 0 THEN {value} END"


def _total(call: Call, function: str, type_: str, keep: Keep) -> str:
    return keep(exact_total(call.of(function))) if _EXACT_SUM.fullmatch(type_) else _floating_total(call, keep)


def _floating_total(call: Call, keep: Keep) -> str:
    """Subtracting would leave rounding errors behind, so the values are also summed as integers, in fixed point.

    That sum takes over when a row is removed. It is as precise as a double if `mass`, the size of all values that
    the group has had, is not far greater. Otherwise some are tiny, huge, not finite or cancel out, and the group
    is recomputed. Each value but zero counts for at least 1 there, since it may have lost bits below the last place.
    """
    assert call.argument

    def summed(template: str) -> str:
        assert call.argument
        return replace(call, argument=expression(template.format(f"CAST({call.argument.sql} AS DOUBLE)"))).of("sum")

    whole = keep(exact_total(summed("TRY_CAST(trunc({0}) AS BIGINT)")))
    fraction = keep(exact_total(summed(f"TRY_CAST(({{0}} - trunc({{0}})) * {_FIXED_ONE} AS BIGINT)")))
    mass = keep(Part(summed("abs({0}) + abs(sign({0}))"), "sum({0})"))
    fixed = f"(sum({whole} * {WEIGHT})::DOUBLE + sum({fraction} * {WEIGHT})::DOUBLE / {_FIXED_ONE})"
    has_lost = f"count({{0}}) {_REMOVED} > 0"
    is_precise = f"sum({mass}) <= least(1024 * abs({fixed}), {_FIXED_ONE})"
    merged = f"CASE WHEN {has_lost} THEN {fixed} ELSE sum({{0}}) END"
    return keep(Part(call.of("sum"), merged, f"{has_lost} AND ({is_precise}) IS NOT TRUE"))


def _chosen(call: Call, keep: Keep) -> str:
    """The extreme is kept beside the value, and tells when the value's row may have gone. NULL is never chosen."""
    assert call.argument and call.by
    function = call.function.removeprefix("arg_")
    counted = all_of([f"({call.argument.sql}) IS NOT NULL", *filter(None, [call.condition])])
    extreme = keep(_extreme(f"{function}({call.by.sql}) FILTER ({counted})", function))
    return keep(Part(call.whole.sql, f"{call.function}({{0}}, {extreme}) {_ADDED}"))


def _average(call: Call, total: str, count: str) -> str:
    if call.divides or not _EXACT_SUM.fullmatch(call.sum_type):
        return f"CAST({total} AS DOUBLE) / {count}"
    unscaled = total if call.sum_type == "HUGEINT" else f"CAST(replace(CAST({total} AS VARCHAR), '.', '') AS HUGEINT)"
    state = f"{{count: CAST({count} AS UBIGINT), value: {unscaled}}}"
    return f"finalize(to_aggregate_state({state}, 'avg', ['{call.sum_type}']))"
