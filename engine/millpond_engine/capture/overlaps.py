"""UPDATE and DELETE of one row at the same time, which DuckDB lets both commit if the table has no index.

The log would then remove the row twice. So on such a table the two kinds of statement take turns where they can, and
where transactions of both kinds do overlap, each leaves a reset.
"""

import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from millpond_dialect.classifying.statement import Verb
from millpond_engine.capture.logs import mark_reset
from millpond_engine.names import Name
from millpond_engine.transactions.ticks import Ticks
from millpond_engine.transactions.unit import Restart, Unit

_OPPOSITE = {Verb.UPDATE: Verb.DELETE, Verb.DELETE: Verb.UPDATE}
_TURN_SECONDS = 0.2

Use = tuple[Name, Verb]


@dataclass
class _Writer:
    is_autocommit: bool
    uses: set[Use] = field(default_factory=set)
    overlapped: set[Name] = field(default_factory=set)
    is_committing: bool = False


class Overlaps:
    def __init__(self) -> None:
        self._open: dict[Unit, _Writer] = {}
        self._ended: Ticks[Use] = Ticks()
        self._changed = threading.Condition()

    def note(self, unit: Unit, table: Name, verbs: Collection[Verb]) -> None:
        """Before a statement that writes a watched table in these ways."""
        uses = {(table, verb) for verb in _OPPOSITE if verb in verbs or Verb.MERGE in verbs}
        # With an index, a watched table's UPDATE deletes and inserts, and so conflicts as it should.
        if not uses or unit.engine.hazards.shapes.of(unit.session, table).is_indexed:
            return
        unit.begin()
        opposite = {(table, _OPPOSITE[verb]) for _, verb in uses}

        def others() -> list[_Writer]:
            return [writer for each, writer in self._open.items() if each is not unit and writer.uses & opposite]

        with self._changed:
            self._changed.wait_for(lambda: not any(each.is_autocommit for each in others()), _TURN_SECONDS)
            self._changed.wait_for(lambda: not any(each.is_committing for each in others()))
            is_late = any(self._ended.of(use) > unit.tick for use in opposite)
            if is_late and unit.is_replayable and not others():
                raise Restart
            own = self._open.get(unit) or self._enter(unit)
            own.uses |= uses
            for writer in [own, *others()] if is_late or others() else ():
                writer.overlapped.add(table)

    def forget(self, before: int) -> None:
        with self._changed:
            self._ended.forget(before)

    def _enter(self, unit: Unit) -> _Writer:
        unit.before_commit.append(partial(self._leave_resets, unit))
        unit.at_end.append(partial(self._leave, unit))
        return self._open.setdefault(unit, _Writer(unit.session.transaction is None))

    def _leave_resets(self, unit: Unit) -> None:
        with self._changed:
            writer = self._open[unit]
            writer.is_committing = True
        for table in writer.overlapped & unit.structure.log_at.keys():
            mark_reset(unit, unit.structure.log_at[table])

    def _leave(self, unit: Unit) -> None:
        with self._changed:
            self._ended.set(self._open.pop(unit).uses, unit.commits.tick())
            self._changed.notify_all()
