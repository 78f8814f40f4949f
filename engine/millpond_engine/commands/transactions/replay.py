"""Making a block's writes again in a new DuckDB transaction, to undo the last of them or to see newer commits."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.transactions.claims import ImageWrite
from millpond_engine.commands.transactions.exactness import has_same_inputs, inputs_of, uses_varying_default, variation
from millpond_engine.commands.transactions.moment import pin_moment
from millpond_engine.commands.transactions.recording import secure
from millpond_engine.commands.transactions.sequences import read_sequences, restore_sequences
from millpond_engine.duck.results import Result, Values
from millpond_engine.store.locks.claim import Claim
from millpond_engine.store.locks.modes import Scope
from millpond_engine.store.transactions.block import Transaction
from millpond_engine.store.transactions.journal import Executed, Image, Inserted, Journal, Savepoint, row_count
from millpond_engine.store.transactions.unit import Unit, conflict
from millpond_engine.store.transactor import Transactor

Write = Callable[[Transactor, Statement, Values], Result]

_CHANGED = "rows that this transaction's earlier statements read were changed"


class Replayer:
    """Replays journals through `write`, which runs a statement that has passed its checks."""

    def __init__(self, write: Write) -> None:
        self._write = write

    def add_savepoint(self, transactor: Transactor, transaction: Transaction) -> None:
        journal = transaction.journal
        if unit := transactor.unit:
            secure(transactor, unit, journal)
        journal.savepoints.append(Savepoint(len(journal.steps), transactor.locks.count))

    def abort(self, transactor: Transactor, transaction: Transaction) -> None:
        """Drop the writes and locks since the last savepoint, or all of them, so that nobody waits for them."""
        journal, unit = transaction.journal, transactor.unit
        savepoint = journal.savepoints[-1] if journal.savepoints else None
        journal.notice_other_writes(unit)
        is_alive = bool(savepoint and unit and not _is_aborted(unit))
        if savepoint is None or not is_alive or len(journal.steps) > savepoint.steps:
            if unit and is_alive:
                with suppress(duckdb.Error, SqlError):  # They were also read at the savepoint.
                    read_sequences(transactor, unit, journal)
            transactor.abandon_unit()
            journal.truncate(savepoint.steps if savepoint else 0)
            journal.follow(None)
        transactor.locks.release(Scope.TRANSACTION, savepoint.locks if savepoint else 0)

    def roll_back(self, transactor: Transactor, transaction: Transaction) -> None:
        """Return to the last savepoint."""
        journal = transaction.journal
        self.abort(transactor, transaction)
        if transactor.unit is None and (journal.steps or transaction.since):
            if obstacle := _variation(transactor, journal):
                raise _unrepeatable(obstacle)
            with ExitStack() as held_back:
                self._replay(transactor, journal, held_back, _unrepeatable)

    def catch_up(self, transactor: Transactor, transaction: Transaction, cause: str | None) -> bool:
        """Move the transaction to a new snapshot, and return True.

        If it must move, `cause` says what another transaction did, and 40001 is raised if it cannot. With no cause it
        stays where it is, and False is returned, unless the replay is sure to be exact.
        """
        journal, unit = transaction.journal, transactor.unit
        assert unit is not None
        secure(transactor, unit, journal)
        executed = [step for step in journal.steps if isinstance(step, Executed)]
        obstacle = "it reads a target" if transactor.db.scratch else _variation(transactor, journal)
        if not obstacle and any(uses_varying_default(transactor, step) for step in executed):
            obstacle = "it used a default whose value may vary"
        if obstacle and cause:
            raise _unmovable(cause, obstacle)
        if obstacle:
            return False
        with ExitStack() as held_back:
            # No commit may come between this check and the new snapshot, when it would be too late to stay.
            names = frozenset().union(*(inputs_of(transactor, step) for step in executed))
            held_back.enter_context(unit.commits.holding_back(names))
            if not all(has_same_inputs(transactor, step, journal.tick, trusts_count=bool(cause)) for step in executed):
                if cause:
                    raise _unmovable(cause, _CHANGED)
                return False
            transactor.abandon_unit()
            self._replay(transactor, journal, held_back, partial(_unmovable, cause or _CHANGED), unit)
        return True

    def _replay(
        self,
        transactor: Transactor,
        journal: Journal,
        held_back: ExitStack,
        refusal: Callable[[str], SqlError],
        former: Unit | None = None,
    ) -> None:
        def work(unit: Unit) -> None:
            unit.fix_all_snapshots()
            executed = (step for step in journal.steps if isinstance(step, Executed))
            if not all(has_same_inputs(transactor, step, journal.tick, trusts_count=True) for step in executed):
                raise _ChangedInputs
            held_back.close()
            for step in journal.steps:
                transactor.db.require_not_cancelled()
                if isinstance(step, Inserted):
                    self._insert_again(transactor, step)
                elif isinstance(step, Executed) and step.image:
                    self._put_back(transactor, step.image, step.claims)
                elif isinstance(step, Executed):
                    if uses_varying_default(transactor, step):
                        raise refusal("it used a default whose value may vary")
                    self._execute_again(transactor, step)
            restore_sequences(transactor, unit, journal)
            pin_moment(unit, journal)
            for provide in former.provisions.values() if former else ():
                provide()
            unit.notices.clear()
            unit.writes += bool(journal.steps)

        journal.replayed += len(journal.steps) + 1
        was_writing, transactor.is_writing = transactor.is_writing, True
        try:
            transactor.atomically(work)
        except _ChangedInputs:
            raise conflict(_CHANGED) from None
        except (SqlError, duckdb.Error) as exception:
            error = transactor.translated(exception)
            error.position, error.context = None, "replaying the transaction's earlier writes"
            raise error from None
        finally:
            transactor.is_writing = was_writing
        journal.follow(transactor.unit)

    def _insert_again(self, transactor: Transactor, step: Inserted) -> None:
        if count := row_count(step):
            rows = f"FROM {quote_name(step.copy.name)} WHERE n BETWEEN {step.first} AND {step.first + count - 1}"
            self._write(
                transactor, classify(f"INSERT INTO {step.table.sql} SELECT * EXCLUDE n {rows} ORDER BY n"), None
            )

    def _put_back(self, transactor: Transactor, image: Image, claims: Sequence[Claim]) -> None:
        written = 0
        for text in filter(None, (image.update, image.insert)):
            statement = classify(text)
            written += self._write(transactor, ImageWrite(**vars(statement), claims=claims), None).count or 0
        if written != image.size:
            raise _ChangedInputs

    def _execute_again(self, transactor: Transactor, step: Executed) -> None:
        with transactor.db.settings.borrowed(step.context):
            result = self._write(transactor, step.statement, step.values)
        count = len(result.rows) if isinstance(result.rows, duckdb.DuckDBPyRelation) else result.count
        if step.count is not None and count != row_count(step):
            raise _ChangedInputs


class _ChangedInputs(SqlError):
    """A step would not do what it did before, which another attempt cannot mend."""

    def __init__(self) -> None:
        super().__init__(State.OBJECT_NOT_IN_PREREQUISITE_STATE, _CHANGED)


def _variation(transactor: Transactor, journal: Journal) -> str | None:
    for step in () if journal.obstacle else journal.steps:
        if isinstance(step, Executed) and not step.is_deterministic:
            if reason := variation(transactor, step):
                return reason
            step.is_deterministic = step.statement is step.effective
    return journal.obstacle


def _is_aborted(unit: Unit) -> bool:
    try:
        unit.query("SELECT 1")
    except duckdb.Error:
        return True
    return False


def _unrepeatable(obstacle: str) -> SqlError:
    return SqlError(
        State.FEATURE_NOT_SUPPORTED,
        f"cannot roll back to the savepoint: the transaction cannot be replayed up to it, because {obstacle}",
        hint="Use ROLLBACK.",
    )


def _unmovable(cause: str, obstacle: str) -> SqlError:
    error = conflict(cause)
    error.detail = f"This transaction cannot be replayed on a newer snapshot, because {obstacle}."
    return error
