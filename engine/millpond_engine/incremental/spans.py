"""Finding the rows of a few days, hours or other buckets of time without reading the rest.

DuckDB skips no rows for a join on `date_trunc('day', at)`. It does for a comparison of that with constants, but only
one made on the table itself.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from millpond_dialect.quoting import fold
from millpond_engine.incremental.keys import Keys
from millpond_engine.incremental.operators.base import Operator
from millpond_engine.incremental.operators.join import Join
from millpond_engine.incremental.operators.linear import Filter, Project, Scan, Unnest
from millpond_engine.incremental.operators.marks import Marks
from millpond_engine.incremental.operators.outer import OuterJoin
from millpond_engine.incremental.operators.plain import Window
from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sql import Expression, expression, names, select
from millpond_engine.names import Column

_TIME = re.compile(r"DATE|TIMESTAMP[A-Z_ ]*")
_COUNTED = ("INTEGER", "BIGINT")


def among_spans(run: Run, operator: Operator, keys: Keys) -> Operator:
    """`operator.among(keys)`, reading only the one or two spans of time that the keys lie in."""
    never_null = {name for name, source in keys.sources.items() if source not in keys.nullable}
    times = [column for column in operator.columns if _TIME.fullmatch(column.type)]
    counts = [column for column in operator.columns if column.type in _COUNTED]
    # At the table, the bucket is also worked out for rows that a filter might have kept it from failing on.
    for bucket in () if run.cautious else (*times, *counts):
        value = expression(bucket.name, bucket)
        if bucket.name in never_null and _confined(operator, value, ()):
            return (_confined(operator, value, _spans(run, keys, bucket)) or operator).among(keys)
    return operator.among(keys)


def _confined(operator: Operator, value: Expression, spans: Sequence[str]) -> Operator | None:
    """None unless each row's value is computed from the times in one row of a table, which no other row depends on."""
    if isinstance(operator, Scan):
        times = {column.name for column in operator.columns if _TIME.fullmatch(column.type)}
        is_shadowed = not set(map(fold, value.columns)).isdisjoint(map(fold, operator.originals.values()))
        is_bucket = value.columns and value.columns <= times and value.sql not in times and not is_shadowed
        return replace(operator, slices=tuple(f"({value.sql}) {span}" for span in spans)) if is_bucket else None
    if type(operator) is Project:
        value = operator.computed.get(value.sql, value)
    for n, each in enumerate(_passed_on(operator, value)):
        if value.columns <= set(each.names) and (below := _confined(each, value, spans)):
            return replace(operator, inputs=(*operator.inputs[:n], below, *operator.inputs[n + 1 :]))
    return None


def _passed_on(operator: Operator, value: Expression) -> Sequence[Operator]:
    """The inputs from which taking the rows with some value takes just the operator's rows with that value."""
    if isinstance(operator, Window):
        return operator.inputs if value.columns <= set(names(operator.partition)) else ()
    if isinstance(operator, OuterJoin):
        return () if operator.full else operator.inputs[:1]
    if isinstance(operator, Filter | Project | Unnest | Marks):
        return operator.inputs[:1]
    return operator.inputs if isinstance(operator, Join) else ()


def _spans(run: Run, keys: Keys, bucket: Column) -> list[str]:
    """Two if one gap is most of the whole range, as when the oldest rows go and new ones come."""
    place = "CAST(k AS DOUBLE)" if bucket.type in _COUNTED else "epoch(k)"
    values = select([f"DISTINCT {keys.sources[bucket.name]} AS k"], keys.relation)
    gaps = select(
        ["k", "lag(k) OVER w AS previous", f"{place} - lag({place}) OVER w AS gap"], values, "WINDOW w AS (ORDER BY k)"
    )
    ends = "{'first': min(k), 'last': max(k), 'gap': arg_max([previous, k], gap), 'is_wide': 2 * max(gap) > sum(gap)}"
    found = run.constant(select([ends], gaps))
    [is_wide] = run.row(f"SELECT {found}.is_wide")
    spans = [("first", "gap[1]"), ("gap[2]", "last")] if is_wide else [("first", "last")]
    return [f"BETWEEN {found}.{first} AND {found}.{last}" for first, last in spans]
