"""Finds operators whose rows for one range of a key come from the same range of files that are in its order.

Tasks that each take a range can then join and group by that key without writing any rows in between.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

from millpond_engine.model.names import Column, Name
from millpond_engine.planning.distributed.keys import hash_alike
from millpond_engine.planning.distributed.ranges import Order
from millpond_engine.planning.incremental.operators.aggregate import Aggregate
from millpond_engine.planning.incremental.operators.base import Operator
from millpond_engine.planning.incremental.operators.join import Join
from millpond_engine.planning.incremental.operators.linear import Filter, Project, Scan, Union
from millpond_engine.planning.incremental.operators.marks import Marks
from millpond_engine.planning.incremental.operators.outer import OuterJoin
from millpond_engine.planning.incremental.operators.plain import Window
from millpond_engine.planning.incremental.sql import Conditions, alike, names


@dataclass(frozen=True)
class Slice:
    """How to compute only those of an operator's rows whose `key` is in a range.

    `inputs` has a slice for each input that has the same key, and None for each that does not. A scan has the `order`
    of its files instead. With neither, all of the operator's rows are read and then filtered.
    """

    operator: Operator
    key: Column
    inputs: Sequence["Slice | None"] = ()
    order: Order | None = None

    @property
    def is_ordered(self) -> bool:
        return bool(self.order or self.inputs)

    def scans(self) -> Iterator[tuple[Operator, Order]]:
        if self.order:
            yield self.operator, self.order
        for each in filter(None, self.inputs):
            yield from each.scans()

    def read_whole(self, reader: type[Operator] = Operator) -> Iterator[Operator]:
        """Yield the operators of which every task reads all rows, as inputs of this kind of operator."""
        for operator, each in zip(self.operator.inputs, self.inputs, strict=False):
            if each and each.is_ordered:
                yield from each.read_whole(reader)
            elif isinstance(self.operator, reader):
                yield operator


class Slicer:
    """Finds slices. `order` gives the order of a table's files by a column's name and type, if they have one.

    An operator that `is_written` is read from its own files, which are in no order.
    """

    def __init__(self, order: Callable[[Name, str, str], Order | None], is_written: Callable[[Operator], bool]) -> None:
        self._order, self._is_written = cache(order), is_written

    def slice(self, operator: Operator, name: str) -> Slice | None:
        """Return the operator's slice by one of its columns, or for a join by any column that it compares."""
        columns = (*operator.columns, *(column for each in operator.inputs for column in each.columns))
        key = next((column for column in columns if column.name == name), None)
        if key is None or operator.outer or self._is_written(operator):
            return None
        if isinstance(operator, Scan):
            order = self._order(operator.table, operator.originals[name], key.type)
            return Slice(operator, key, order=order) if order else None
        if isinstance(operator, Join):
            inputs = [self._by_any(each, equal_columns(operator, key, operator.conditions)) for each in operator.inputs]
            return Slice(operator, key, inputs) if any(each and each.is_ordered for each in inputs) else None
        if type(operator) is Union:
            sides = zip(operator.inputs, (branch.get(name) for branch in operator.branches), strict=True)
            inputs = [self.slice(each, own.name) if own and alike(own, key) else None for each, own in sides]
            return Slice(operator, key, inputs) if all(inputs) else None
        source = _source_of(operator, name)
        if (
            not source
            or source not in operator.inputs[0].names
            or not (first := self.slice(operator.inputs[0], source))
        ):
            return None
        others = (
            self._by_any(other, equal_columns(operator, key, conditions))
            for other, conditions in zip(operator.inputs[1:], matching_conditions(operator), strict=False)
        )
        return Slice(operator, key, [first, *others])

    def _by_any(self, operator: Operator, keys: Sequence[str]) -> Slice | None:
        """Return the operator's slice by one of these equal columns, if it has any of them."""
        own = [column for column in operator.columns if column.name in keys]
        slices = chain((self.slice(operator, column.name) for column in own), (Slice(operator, each) for each in own))
        return next(filter(None, slices), None)


def matching_conditions(operator: Operator) -> Sequence[Conditions]:
    """Return the conditions on which an outer join or marks match their first input to each of the others."""
    if isinstance(operator, Marks):
        return [probe.conditions for probe in operator.probes]
    return [operator.conditions] if isinstance(operator, OuterJoin) else []


def equal_columns(operator: Operator, key: Column, conditions: Conditions) -> list[str]:
    """Return the key, and the columns of the operator's inputs that the conditions make equal to it."""
    alike = {column.name for each in operator.inputs for column in each.columns if hash_alike(column, key)}
    pairs = [each.equates for each in conditions if each.equates and alike.issuperset(each.equates)]
    found = [key.name]
    for name in found:
        found += {other for pair in pairs if name in pair for other in pair}.difference(found)
    return sorted(found)


def _source_of(operator: Operator, name: str) -> str | None:
    """Return the first input's column whose rows for a value alone decide the operator's rows for that value."""
    match operator:
        case Aggregate():
            return name if name in names(operator.keys) else None
        case Window():
            return name if name in names(operator.partition) else None
        case Project() if type(operator) is Project:
            return operator.computed[name].sql if name in operator.computed else name
        case Filter() | Marks() | OuterJoin(full=False):
            return name
    return None
