"""Decides, operator by operator, which rows each task computes, and where a stage must end.

Stages run as they are cut, so each decision is made with the real sizes of the files written before it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from duckdb import DuckDBPyConnection

from millpond_engine.duck import seam
from millpond_engine.duck.resolution import columns_of
from millpond_engine.model.names import Name
from millpond_engine.planning.distributed.exchange import Exchange, Split, divided
from millpond_engine.planning.distributed.interface import Input, Limits, Part, Stage, Task
from millpond_engine.planning.distributed.keys import Pairs, equated_columns, hashable
from millpond_engine.planning.distributed.operators import applied, count_readers, over, read_by, regrouped, rows_from
from millpond_engine.planning.distributed.parquet import Files, stand_in
from millpond_engine.planning.distributed.ranges import Range, order_of
from millpond_engine.planning.distributed.semi_joins import with_semi_joins
from millpond_engine.planning.distributed.slicing import Slice, Slicer, matching_conditions
from millpond_engine.planning.incremental.interface import Unsupported
from millpond_engine.planning.incremental.operators.aggregate import Aggregate
from millpond_engine.planning.incremental.operators.base import Linear, Operator, bottom_up
from millpond_engine.planning.incremental.operators.join import Join
from millpond_engine.planning.incremental.operators.linear import Filter, Generated, Project, Scan, Union
from millpond_engine.planning.incremental.operators.marks import Marks
from millpond_engine.planning.incremental.operators.outer import OuterJoin
from millpond_engine.planning.incremental.operators.plain import SetOperation, Window
from millpond_engine.planning.incremental.operators.staged import Staged
from millpond_engine.planning.incremental.operators.top import Top
from millpond_engine.planning.incremental.sql import Columns, names, select
from millpond_engine.query.syntax import parser

# Writing rows to Parquet and reading them back costs about as much as reading them this many times.
_WRITE_COST = 4
_BYTES_PER_VALUE = 4
_BESIDE = "join to small inputs"


class Cutter:
    """Computes a plan's operators in stages. A table that is none of the `inputs` is one of the server's own.

    `stages` collects the files that hold the contents of each hidden table of the plan, if it has any.
    """

    def __init__(
        self,
        connection: DuckDBPyConnection,
        root: Operator,
        inputs: Mapping[Name, Input],
        limits: Limits,
        run: Callable[[Stage], Sequence[Part]],
        require_not_cancelled: Callable[[], object],
    ) -> None:
        self._connection, self._inputs, self._limits = connection, inputs, limits
        self.root = root if any(each.stored for each in bottom_up(root)) else with_semi_joins(root)
        self.exchange = Exchange(connection, limits, run)
        self._readers = count_readers(self.root)
        self._written: dict[Operator, Files] = {}
        self._joined: dict[Operator, Split] = {}
        self._slicer = Slicer(
            lambda table, name, type_: order_of(connection, inputs[table], name, type_, require_not_cancelled),
            self._is_read_back,
        )
        self._row_count = cache(lambda table: parser.scalar(connection, f"(SELECT count(*) FROM {table.sql})"))
        self.stages: dict[Staged, Files] = {}

    def result(self) -> str:
        """Run every stage, and return a query for the root's rows that reads only their files."""
        for operator in bottom_up(self.root):
            if operator.stored:
                self._write(operator)
        if self._is_written_anyway(self.root):
            return self._whole(self.root).sql
        split = self.split(self.root)
        is_left_to_do = len(split.tasks) > 1 or split.tasks[0].files or split.size > self._limits.task_size
        if not is_left_to_do:
            return split.tasks[0].sql
        files = self.exchange.write(split, self.root.columns)
        return files.sql(files.parts)

    def split(self, operator: Operator) -> Split:
        """Return tasks for the operator's rows, after running the stages that they read."""
        if operator in self._joined:
            return self._joined[operator]
        if self._is_read_back(operator):
            return self.exchange.read(self._write(operator)).map(lambda rows: rows_from(operator, rows))
        return self._cut(operator)

    def _is_read_back(self, operator: Operator) -> bool:
        return operator in self._written or operator in self._joined or self._is_written_anyway(operator)

    def _ends_a_stage(self, operator: Operator) -> bool:
        """Return whether a reader of all the operator's rows needs them written: they take several tasks' rows to find.

        Filters above such an operator are applied first, since they may leave far fewer to write.
        """
        if operator.outer:
            return False
        if operator in self._written or isinstance(operator, Staged):
            return True
        below = operator.inputs[0] if type(operator) in (Filter, Project) else None
        return below is not None and not self._is_read_back(below) and self._ends_a_stage(below)

    def _is_written_anyway(self, operator: Operator) -> bool:
        """Return whether the rows must go to a file, if only because two computations might break ties differently."""
        if isinstance(operator, Scan):
            return operator.table not in self._inputs
        return isinstance(operator, Staged) and (operator.stored or self._readers[operator] > 1)

    def _write(self, operator: Operator, keys: Columns = (), buckets: int = 0) -> Files:
        """Write the operator's rows, or its hidden table's, unless that has been done."""
        if operator not in self._written:
            if isinstance(operator, Scan) and operator.table not in self._inputs:
                files = self.exchange.export(
                    operator.table.name, operator.rows(), operator.columns, self._size(operator)
                )
            elif isinstance(operator, Staged) and operator.stored:
                columns = self._described(over(operator, [stand_in(operator.inputs[0].columns)]).contents())
                files = self.stages[operator] = self.exchange.write(self._cut(operator), columns)
            else:
                files = self.exchange.write(self._cut(operator), operator.columns, keys, buckets)
            self._written[operator] = files
        return self._written[operator]

    def _whole(self, operator: Operator) -> Task:
        """Return a query for all of the operator's rows, which gives the same ones in every task."""
        if self._ends_a_stage(operator) or (not operator.outer and self._is_written_anyway(operator)):
            files = self._write(operator)
            return Task(rows_from(operator, files.sql(files.parts)))
        if isinstance(operator, Scan):
            return self._scan(operator, range(len(self._inputs[operator.table].files)))
        return applied(operator, [self._whole(each) for each in read_by(operator)])

    def _size(self, operator: Operator) -> int:
        """Return about how many bytes `_whole` reads."""
        if operator in self._joined:
            return self._joined[operator].size
        if self._ends_a_stage(operator):
            return self._write(operator).size
        if not isinstance(operator, Scan):
            return sum(map(self._size, read_by(operator)))
        if source := self._inputs.get(operator.table):
            return int(sum(size for _, size in source.files) * source.share(len(operator.columns)))
        return int(self._row_count(operator.table)) * _BYTES_PER_VALUE * max(len(operator.columns), 1)

    def _cut(self, operator: Operator) -> Split:
        """Return tasks that compute the operator: its hidden table's rows if it has one, and otherwise its own."""
        match operator:
            case Scan():
                source, size = self._inputs[operator.table], self._size(operator)
                sizes = [size for _, size in source.files]
                runs = divided(range(len(sizes)), sizes, self._limits.task_count(size))
                return Split([self._scan(operator, run) for run in runs], size, (f"read {source.label}",))
            case Generated():
                return Split([Task(operator.rows())], 0, ())
            case Aggregate():
                return self._aggregate(operator)
            case Top():
                return self._top(operator)
            case Window():
                return self._beside(operator, self._by_key(operator.inputs[0], operator.partition), "compute windows")
            case SetOperation():
                return self._set_operation(operator)
            case Union():
                branches = self._branches(operator)
                tasks = [task for each in branches for task in each.tasks]
                return Split(tasks, sum(x.size for x in branches), tuple(s for each in branches for s in each.steps))
            case Join():
                return self._join(operator)
            case OuterJoin() | Marks():
                return self._matching(operator)
            case Linear() | Staged():
                return self._beside(operator, self.split(operator.inputs[0]))
        raise Unsupported("an operator that cannot be divided")

    def _scan(self, scan: Scan, positions: Sequence[int]) -> Task:
        source = self._inputs[scan.table]
        return Task(scan.over(f"({source.sql(positions)})"), frozenset(source.files[each] for each in positions))

    def _beside(self, operator: Operator, own: Split, *steps: str, driver: Operator | None = None) -> Split:
        """Apply the operator to each task of its `driver`, by default its first input, with all of its other inputs."""
        inputs, driver = read_by(operator), driver or operator.inputs[0]
        position = inputs.index(driver)
        others = [self._whole(each) for n, each in enumerate(inputs) if n != position]
        if others:
            sent = sum(self._size(each) for each in inputs if each is not driver)
            own = own.merged(self._limits.task_count(own.size, sent))
        tasks = [applied(operator, [*others[:position], task, *others[position:]]) for task in own.tasks]
        joins = [_BESIDE] if others else []
        return Split(tasks, own.size, (*own.steps, *joins, *steps), own.keys)

    def _by_key(self, operator: Operator, keys: Columns) -> Split:
        """Return tasks for the operator's rows, of which those with equal keys come from one task."""
        split = self._split_for(operator, keys)
        if split.keeps_together(keys):
            return split
        return self.exchange.read_by_key(self.exchange.write(split, operator.columns, hashable(keys)))

    def _split_for(self, operator: Operator, keys: Columns) -> Split:
        """Return tasks for the operator's rows, which keep equal keys together if that takes no exchange."""
        return self._by_range(operator, names(keys)) or self.split(operator)

    def _by_range(self, operator: Operator, keys: Iterable[str]) -> Split | None:
        """Return tasks that each give the rows for a range of one of the keys, if the files are in its order."""
        slices = (self._slicer.slice(operator, key) for key in keys)
        return next(filter(None, (self._in_ranges(each) for each in slices if each)), None)

    def _in_ranges(self, slice_: Slice) -> Split | None:
        scans = [(self._size(scan), order) for scan, order in slice_.scans()]
        size, (largest, leading) = sum(size for size, _ in scans), max(scans, key=lambda each: each[0])
        whole = list(slice_.read_whole())
        ranges = leading.ranges(self._limits.task_count(size, sum(map(self._scanned, whole))))
        # Either side of an inner join can be divided, and dividing the smaller one would repeat most of the work.
        if not leading.suits(ranges) or any(self._scanned(each) > largest for each in slice_.read_whole(Join)):
            return None
        if not all(order.suits(ranges) or own <= self._limits.broadcast_size for own, order in scans):
            return None
        if not all(self._may_send(each, Split([Task("")] * len(ranges), size, ()), ()) for each in whole):
            return None
        steps = (*(f"read {order.source.label} by key range" for _, order in scans), *([_BESIDE] if whole else []))
        return Split([self._within(slice_, each) for each in ranges], size, steps, frozenset([slice_.key.name]))

    def _within(self, slice_: Slice, values: Range) -> Task:
        operator = slice_.operator
        if isinstance(operator, Scan) and slice_.order:
            task = self._scan(operator, slice_.order.positions(values))
            if slice_.order.is_cut_between_files(values):
                return task
        elif slice_.inputs:
            inputs = zip(read_by(operator), slice_.inputs, strict=True)
            return applied(operator, [self._within(x, values) if x else self._whole(each) for each, x in inputs])
        else:
            task = self._whole(operator)
        return replace(task, sql=select(["*"], task.sql, f"WHERE {values.condition(slice_.key)}"))

    def _scanned(self, operator: Operator) -> int:
        """Return about how many bytes the largest scan that is still to be done for the operator reads."""
        if isinstance(operator, Scan) or operator in self._written or operator in self._joined:
            return self._size(operator)
        return max(map(self._scanned, read_by(operator)), default=0)

    def _aggregate(self, operator: Aggregate) -> Split:
        below = operator.inputs[0]
        if not all(call.accumulates for call in operator.calls):
            split = self._by_key(below, operator.keys)
        elif not (split := self._split_for(below, operator.keys)).keeps_together(operator.keys):
            columns = self._described(operator.partial(stand_in(below.columns)))
            files = self.exchange.write(
                split.map(operator.partial, "aggregate in part"), columns, hashable(operator.keys)
            )
            merged = self.exchange.read_by_key(files).map(
                lambda rows: operator.merged(rows, columns), "merge the groups"
            )
            return merged if operator.stored else merged.map(operator.read)
        if operator.stored:
            return split.map(operator.partial, "aggregate")
        return self._beside(operator, split, "aggregate")

    def _top(self, operator: Top) -> Split:
        split = self.split(operator.inputs[0])
        if len(split.tasks) > 1:
            first = replace(operator, limit=operator.limit + operator.offset, offset=0)
            files = self.exchange.write(self._beside(first, split, "keep the first rows"), operator.columns)
            split = self.exchange.read_by_key(files)
        if operator.stored:
            return split.map(lambda rows: over(operator, [rows]).contents(), "keep the first rows")
        return self._beside(operator, split, "keep the first rows")

    def _branches(self, operator: Union) -> list[Split]:
        splits = enumerate(map(self.split, operator.inputs))
        return [split.map(partial(operator.branch, n)) for n, split in splits]

    def _set_operation(self, operator: SetOperation) -> Split:
        branches, keys = self._branches(operator), hashable(operator.columns)
        size = sum(each.size for each in branches)
        sides = [self.exchange.write(x, operator.columns, keys, self._limits.task_count(size)) for x in branches]
        aligned = replace(operator, branches=({column.name: column for column in operator.columns},) * len(sides))
        tasks = [applied(aligned, each) for each in self.exchange.matched(sides, may_divide_first=False)]
        return Split(tasks, size, (operator.operator,), frozenset(names(keys)))

    def _join(self, operator: Join) -> Split:
        """Send the small inputs to the tasks of the largest, and join each large one to the result by key."""
        if rest := self._joined_by_range(operator):
            return self._join(rest)
        driver = max(operator.inputs, key=self._size)
        group, split = [driver], self.split(driver)
        while linked := {
            each: pairs
            for each in operator.inputs
            if each not in group
            and (pairs := equated_columns(operator.conditions, [c for x in group for c in x.columns], each))
        }:
            if small := [each for each, (_, keys) in linked.items() if self._may_send(each, split, keys)]:
                group += small
                continue
            if len(group) > 1:
                core, operator = regrouped(operator, group)
                driver, split = core, self._beside(core, split, driver=driver)
            large = min(linked, key=self._size)
            pair, rest = regrouped(operator, [driver, large])
            self._joined[pair] = self._partitioned(pair, split, {large: linked[large]}, keeps_both=False)
            return self._join(rest)
        return self._beside(operator, split, driver=driver)

    def _joined_by_range(self, operator: Join) -> Join | None:
        """Join the largest input to those that are in the order of the same key, and return the join that remains."""
        largest = max(operator.inputs, key=self._scanned)
        for key in sorted(operator.uses().intersection(largest.names)):
            found = self._slicer.slice(largest, key) and self._slicer.slice(operator, key)
            if found and len(group := [each.operator for each in found.inputs if each and each.is_ordered]) > 1:
                core, rest = regrouped(operator, group)
                if split := self._by_range(core, [key]):
                    self._joined[core] = split
                    return rest
        return None

    def _matching(self, operator: OuterJoin | Marks) -> Split:
        """Cut an operator that matches each row of its first input against each of its others."""
        first, *others = read_by(operator)
        conditions, keeps_both = matching_conditions(operator), isinstance(operator, OuterJoin) and operator.full
        if split := self._by_range(operator, sorted(operator.uses().intersection(first.names))):
            return split
        split, large = self.split(first), dict[Operator, Pairs]()
        for other, own in zip(others, conditions, strict=True):
            pairs = equated_columns(own, first.columns, other)
            is_alike = pairs and all(pairs[0] == left for left, _ in large.values()) and others.count(other) == 1
            if pairs and is_alike and (keeps_both or not self._may_send(other, split, pairs[1])):
                large[other] = pairs
        if large:
            return self._partitioned(operator, split, large, keeps_both=keeps_both)
        if keeps_both and len(split.tasks) > 1:
            split = self.exchange.read_by_key(self.exchange.write(split, first.columns))
        return self._beside(operator, split)

    def _may_send(self, operator: Operator, split: Split, keys: Columns) -> bool:
        """Return whether each task of the split is to read all of the operator's rows.

        If their source is too large for that, they are written by `keys` first, and may turn out few enough.
        """
        size, limit = self._size(operator), self._limits.broadcast_size
        repeats = min(len(split.tasks), self._limits.task_count(split.size, size)) - 1
        if len(split.tasks) == 1 or (size <= limit and (repeats <= _WRITE_COST or size * repeats <= split.size)):
            return True
        size = self._write(operator, keys, self._limits.task_count(size + split.size)).size
        return size <= limit and size * repeats <= _WRITE_COST * (size + split.size)

    def _partitioned(
        self, operator: Operator, split: Split, large: Mapping[Operator, Pairs], *, keeps_both: bool
    ) -> Split:
        """Apply the operator to the same buckets of its first input and its `large` ones, with all of the others."""
        first, *others = read_by(operator)
        written = [files for each in large if (files := self._written.get(each)) and files.keys == large[each][1]]
        size = split.size + sum(map(self._size, large))
        buckets = written[0].buckets if written else self._limits.task_count(size)
        keys = next(iter(large.values()))[0]
        sides = [self.exchange.write(split, first.columns, keys, buckets)]
        for each, (_, own) in large.items():
            files = self._written.get(each)
            if files is None or (files.keys, files.buckets) != (own, buckets):
                files = self.exchange.write(self.split(each), each.columns, own, buckets)
            sides.append(files)
        whole = {each: self._whole(each) for each in others if each not in large}
        tasks = []
        for task, *matching in self.exchange.matched(sides, may_divide_first=not keeps_both):
            given = whole | dict(zip(large, matching, strict=True))
            tasks.append(applied(operator, [task, *(given[each] for each in others)]))
        return Split(tasks, sum(side.size for side in sides), ("join bucket to bucket",))

    def _described(self, query: str) -> Columns:
        signature = seam.bind(self._connection, query)
        if any(seam.collation(each) is None for each in signature.types):
            raise Unsupported("an aggregate that sorts by collated text")
        return columns_of(signature)
