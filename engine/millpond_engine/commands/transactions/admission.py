"""What happens before a statement runs: it takes its locks, and its transaction's snapshot is checked or renewed."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_engine.commands.transactions.claims import claims_of, describe_writes
from millpond_engine.commands.transactions.inputs import is_plain_insert, names_read, reads_only_own_rows
from millpond_engine.commands.transactions.moment import pin_moment, read_moment, unpin_moment
from millpond_engine.commands.transactions.recording import copy_inserted, note_calls, record
from millpond_engine.commands.transactions.replay import Replayer
from millpond_engine.duck.results import Result, Values
from millpond_engine.duck.statements import BatchWrite
from millpond_engine.model.names import Name
from millpond_engine.store.commits import CHANGING
from millpond_engine.store.locks.claim import Claim
from millpond_engine.store.locks.modes import LockType, Mode, Resource
from millpond_engine.store.transactions.block import Isolation, Transaction
from millpond_engine.store.transactions.unit import Restart, Unit, conflict
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import ROW_VERBS, Written, resolve_writes

# A transaction is replayed merely to see newer commits only while that costs little, or a small share of its time.
_MOST_SECONDS, _MOST_EXTRA_STEPS, _MOST_SHARE = 1.0, 200, 0.2
_CONTENDED_SECONDS, _MOST_CONTENDED_SECONDS = 2.0, 30.0


class _Spell(NamedTuple):
    """A time during which a table's writers take turns."""

    end: float
    seconds: float


class Admission:
    """Admits the statements of all clients.

    A replay costs as much as the statements that it repeats. So for a while after one, the transactions that begin by
    changing the same table take turns, and each takes its snapshot only when the one before has ended. That while
    grows for as long as the collisions come back.
    """

    def __init__(self, replayer: Replayer) -> None:
        self.replayer = replayer
        self._contended: dict[Name, _Spell] = {}

    def write(
        self,
        transactor: Transactor,
        statement: Statement,
        effective: Statement,
        values: Values,
        run: Callable[[], Result],
    ) -> Result:
        """Admit a write, `run` it, and record it in its block's journal. It may be an EXECUTE of `effective`."""
        was_admitted = transactor.is_restricted or isinstance(statement, BatchWrite)
        commits, schema = transactor.store.commits, None
        # What a name means, and which foreign keys it has, may change during a wait or a replay.
        while schema != (schema := (commits.last_schema_change, transactor.unit)):
            targets = resolve_writes(transactor, effective)
            claims = [] if statement.command == "PREPARE" else claims_of(transactor, effective, values, targets)
            self.admit(transactor, effective, claims, targets, may_move=not was_admitted)
            was_admitted = True
        if transactor.unit:
            describe_writes(claims, transactor.unit)
        transaction = transactor.transaction
        if transactor.is_writing:
            if transaction:
                transaction.journal.written_within.update(each.name for each in targets if each.verb in ROW_VERBS)
            return run()
        if transaction:
            transaction.journal.written_within.clear()
        started, transactor.is_writing, transactor.prepare_unit = (
            time.monotonic(),
            True,
            partial(describe_writes, claims),
        )
        try:
            result = run()
        finally:
            transactor.is_writing, transactor.prepare_unit = False, None
        if transaction and (unit := transactor.unit):
            record(transactor, transaction.journal, (statement, effective), values, targets, claims, result)
            transaction.journal.follow(unit)
            transaction.journal.seconds += time.monotonic() - started
        return result

    def admit(
        self,
        transactor: Transactor,
        statement: Statement,
        claims: Sequence[Claim] = (),
        targets: Sequence[Written] = (),
        *,
        may_move: bool = True,
    ) -> None:
        """Get ready for a statement that needs these locks and writes these targets.

        If it `may_move`, its transaction may be replayed so that it sees newer commits.
        """
        transaction = transactor.transaction
        if claims:
            self.lock(transactor, claims)
        if transaction is None:
            return
        journal, transactor.locks.active_at = transaction.journal, time.monotonic()
        if not transactor.is_writing:
            journal.notice_other_writes(transactor.unit)
            if transaction.isolation is Isolation.SERIALIZABLE:
                transaction.reads |= names_read(transactor, statement)
            if may_move and not transactor.depth:
                self._check_snapshot(transactor, transaction, statement, claims)
            note_calls(journal, statement, has_snapshot=bool(transactor.unit or targets))
            if journal.savepoints and transactor.unit:
                read_moment(transactor.unit, journal)
        if unit := transactor.unit:
            is_definition = bool(statement.pipeline) or any(each.verb not in ROW_VERBS for each in targets)
            if journal.uncopied and targets and not is_plain_insert(statement):
                changed = list(journal.uncopied) if is_definition else [each.name for each in targets]
                copy_inserted(transactor, unit, journal, changed)
            (unpin_moment if is_definition else pin_moment)(unit, journal)

    def lock(self, transactor: Transactor, claims: Sequence[Claim], *, nowait: bool = False) -> None:
        """Take the locks, and then make sure that the snapshot has what their last holders committed."""
        transaction, locks = transactor.transaction, transactor.locks
        if self._contended and transaction and transactor.unit is None and not nowait:
            self._take_turn(transactor, claims)
        for claim in claims:
            if not locks.acquire(claim.resource, claim.mode, rows=claim.rows, seconds=0 if nowait else math.inf):
                raise SqlError(State.LOCK_NOT_AVAILABLE, f"could not obtain lock on {claim.resource}")
        unit = transactor.unit
        if unit is None or (cause := _collision(transactor, unit, claims)) is None:
            return
        if unit.is_replayable and not (transaction and transaction.since):
            raise Restart
        if transaction is None or transaction.isolation.has_one_snapshot or transactor.depth:
            raise conflict(cause)
        self._catch_up(transactor, transaction, cause)

    def admit_ahead(self, transactor: Transactor, statement: Statement, values: Values) -> None:
        """Admit a write before a step that must see the same snapshot as it: a check of privileges, or a count."""
        claims = claims_of(transactor, statement, values, resolve_writes(transactor, statement))
        self.admit(transactor, statement, claims)

    def _take_turn(self, transactor: Transactor, claims: Sequence[Claim]) -> None:
        table = next((claim.table for claim in claims if claim.is_on_rows and claim.verb), None)
        spell = self._contended.get(table) if table else None
        if table and spell and spell.end > time.monotonic() and not transactor.locks.count:
            transactor.locks.acquire(Resource(LockType.QUEUE, table), Mode.EXCLUSIVE)

    def _check_snapshot(
        self, transactor: Transactor, transaction: Transaction, statement: Statement, claims: Sequence[Claim]
    ) -> None:
        """See that the statement reads what its isolation level promises, as far as that can be done."""
        unit, commits = transactor.unit, transactor.store.commits
        if unit is None:
            return
        if transaction.isolation.has_one_snapshot:
            is_moved = unit.tick != transaction.since
            if is_moved and commits.named_since(names_read(transactor, statement), transaction.since):
                raise conflict("ROLLBACK TO renewed this transaction's snapshot, and a table that it reads was written")
        elif commits.last_write > unit.tick and _is_behind(transactor, unit, statement, claims):
            if transaction.locked_at > unit.tick:
                self._catch_up(transactor, transaction, "a table that this statement reads was written")
            elif _is_cheap(transaction):
                self._catch_up(transactor, transaction, None)

    def _catch_up(self, transactor: Transactor, transaction: Transaction, cause: str | None) -> None:
        assert transactor.unit is not None
        first = next((table for table, mode in transactor.unit.footprint.changes if mode in CHANGING), None)
        if not self.replayer.catch_up(transactor, transaction, cause):
            transaction.journal.declined += len(transaction.journal.steps)
        elif first and cause:
            self._note_contention(first)
        transaction.renewed_at = time.monotonic()

    def _note_contention(self, table: Name) -> None:
        now = time.monotonic()
        recent = {name: spell for name, spell in self._contended.items() if spell.end + _CONTENDED_SECONDS > now}
        last = recent.get(table)
        if last is None or last.end < now:
            seconds = min(last.seconds * 4, _MOST_CONTENDED_SECONDS) if last else _CONTENDED_SECONDS
            self._contended = recent | {table: _Spell(now + seconds, seconds)}


def _collision(transactor: Transactor, unit: Unit, claims: Sequence[Claim]) -> str | None:
    """Return what another transaction has done, since the snapshot, to the things that have just been locked."""
    commits, transaction = unit.commits, transactor.transaction
    tick = (transaction and transaction.since) or unit.tick
    for claim in claims if commits.last_write > tick else ():
        if claim.mode is Mode.ROW_EXCLUSIVE and commits.altered_since([claim.table], unit.tick):
            return f"'{claim.table.name}' was altered, or had a view put on it,"
        if claim.is_on_rows and (changes := commits.changes_since(claim.table, tick, _opposed(claim))):
            transactor.locks.learn_types(claim.rows)
            if claim.rows is None or any(map(claim.rows.overlaps, changes)):
                return f"rows of '{claim.table.name}' were updated, deleted or referred to"
    return None


def _opposed(claim: Claim) -> list[Mode]:
    """Return the modes of the writes that the snapshot must have. A new reference matters only to a removal."""
    return [
        mode for mode in (*CHANGING, *([Mode.FOR_KEY_SHARE] if claim.verb else ())) if mode.conflicts_with(claim.mode)
    ]


def _is_behind(transactor: Transactor, unit: Unit, statement: Statement, claims: Sequence[Claim]) -> bool:
    """Return whether a newer snapshot might give the statement other rows to read, or its foreign keys' checks."""
    for claim in claims:
        if claim.mode is Mode.FOR_KEY_SHARE and unit.commits.inserted_since(claim.table, unit.tick):
            return True
        keys = transactor.foreign_keys(claim.table) if claim.verb and claim.mode is Mode.FOR_UPDATE else ()
        if any(unit.commits.changes_since(key.child, unit.tick) for key in keys if key.parent == claim.table):
            return True
    if not unit.commits.named_since(names_read(transactor, statement), unit.tick):
        return False
    changed = next((claim.table for claim in claims if claim.is_on_rows and claim.verb), None)
    if changed and reads_only_own_rows(transactor, statement):
        return unit.commits.inserted_since(changed, unit.tick)
    return True


def _is_cheap(transaction: Transaction) -> bool:
    journal = transaction.journal
    is_short = journal.replayed + journal.declined <= _MOST_EXTRA_STEPS + len(journal.steps)
    is_due = journal.seconds <= _MOST_SHARE * (time.monotonic() - transaction.renewed_at)
    is_affordable = is_due or (is_short and journal.seconds <= _MOST_SECONDS)
    return is_affordable and not (journal.obstacle or journal.has_definitions)
