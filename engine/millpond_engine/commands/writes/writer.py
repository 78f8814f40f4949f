"""Running a statement that writes: its targets are resolved, checked and recorded, and then it takes its route."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from weakref import WeakKeyDictionary

from millpond_dialect.classifying.statement import Kind, Statement, Verb
from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.compound import Compound, SetConstraints, Truncate, parse_compound
from millpond_engine.commands.guards import check_targets
from millpond_engine.commands.loading import DatabaseLoader
from millpond_engine.commands.transactions.admission import Admission
from millpond_engine.commands.transactions.replay import Replayer
from millpond_engine.commands.writes.assignments import Assignments
from millpond_engine.commands.writes.declarations import touches_declarations, with_declarations
from millpond_engine.commands.writes.definitions import run_database_statement, run_definition
from millpond_engine.commands.writes.keys.enforcing import ForeignKeys
from millpond_engine.commands.writes.old_tables import check_old_tables
from millpond_engine.commands.writes.returning import passing_on_all_rows
from millpond_engine.commands.writes.routes import MERGING_VERBS, write_rows
from millpond_engine.commands.writes.serials import touches_serials, with_serials
from millpond_engine.commands.writes.steps import renamed_sequence, steps_of
from millpond_engine.commands.writes.tables.identities import check_identities
from millpond_engine.commands.writes.tables.running import run_table_statement
from millpond_engine.commands.writes.upserts import refusing_repeated_keys
from millpond_engine.duck.results import Result, Values
from millpond_engine.model.names import TEMP_DATABASE
from millpond_engine.refresh.binding import Binder
from millpond_engine.refresh.running import Running
from millpond_engine.store.transactions.block import Transaction
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import ROW_VERBS, Written, resolve_writes


class Writer:
    """Runs ordinary DML and DDL."""

    def __init__(self, binder: Binder, running: Running, loader: DatabaseLoader) -> None:
        self._functions = binder.functions
        self.admission = Admission(Replayer(self.run))
        self._running = running
        self._loader = loader
        self.assignments = Assignments()
        self._keys = ForeignKeys()
        self._prepared: WeakKeyDictionary[Transactor, dict[str, list[Written]]] = WeakKeyDictionary()

    def prepared_targets(self, transactor: Transactor) -> dict[str, list[Written]]:
        """Return what each of the transactor's prepared statements wrote when it was prepared."""
        return self._prepared.setdefault(transactor, {})

    def run(
        self, transactor: Transactor, statement: Statement, values: Values = None, *, repeatable: bool = True
    ) -> Result:
        """Run a statement that writes, or an EXECUTE of one. One that is not `repeatable` is never retried."""
        run = partial(self._run_admitted, transactor, statement, values, repeatable=repeatable)
        return self.admission.write(transactor, statement, effective_statement(transactor, statement), values, run)

    def check_deferred_keys(self, transactor: Transactor, transaction: Transaction, unit: Unit) -> None:
        """Make a block's deferred checks before its commit, if others have written their tables since its snapshot.

        Under READ COMMITTED a violation may then be none. So the block is replayed, which leaves the checks due again.
        """
        is_behind = any(unit.commits.written_since(table, unit.tick) for table in self._keys.tables_to_check(unit))
        if not is_behind or transaction.isolation.has_one_snapshot:
            return
        try:
            self._keys.before_definition(unit)
        except SqlError as error:
            is_violation = error.state is State.FOREIGN_KEY_VIOLATION
            if not (is_violation and self.admission.replayer.catch_up(transactor, transaction, None)):
                raise

    def _run_admitted(
        self, transactor: Transactor, statement: Statement, values: Values, *, repeatable: bool
    ) -> Result:
        if parse_compound(statement) or not touches_declarations(transactor, statement):
            return self._run_as_declared(transactor, statement, values, repeatable=repeatable)

        def run_steps(unit: Unit) -> Result:
            unit.begin()
            results = [
                self._run_as_declared(transactor, step, values if step is statement else None, repeatable=True)
                for step in with_declarations(transactor, statement, values)
            ]
            return results[0] if results else Result()

        return transactor.atomically(run_steps, repeatable=repeatable)

    def _run_as_declared(
        self, transactor: Transactor, statement: Statement, values: Values, *, repeatable: bool
    ) -> Result:
        statement = refusing_repeated_keys(transactor, self.assignments.fitted(transactor, statement, values))
        compound = parse_compound(statement) or renamed_sequence(transactor, statement)
        if not (compound or touches_serials(statement)):
            return self._run_one(transactor, statement, values, repeatable=repeatable)

        def run_steps(unit: Unit) -> Result:
            if compound is None:
                return self._run_with_serials(transactor, unit, statement, values)
            self._run_compound(transactor, unit, statement, compound)
            return Result()

        return transactor.atomically(run_steps, repeatable=repeatable)

    def _run_compound(self, transactor: Transactor, unit: Unit, statement: Statement, compound: Compound) -> None:
        if isinstance(compound, SetConstraints):
            self._keys.set_constraints(unit, compound)
            return
        run = partial(self.run, transactor)
        check_targets(transactor, statement, resolve_writes(transactor, statement))
        self._keys.before_definition(unit)
        with self._keys.as_one_statement(unit, run) if isinstance(compound, Truncate) else nullcontext():
            for step in steps_of(transactor, unit, statement, compound):
                if step.writes:
                    run(step)
                else:
                    transactor.sequences.prepare(unit, step)
                    unit.write(step.text)

    def _run_with_serials(self, transactor: Transactor, unit: Unit, statement: Statement, values: Values) -> Result:
        result = Result()
        table = resolve_writes(transactor, statement)[0].name
        for step in with_serials(unit, statement, table, enforces_always=transactor.is_postgres):
            is_own = step.command == statement.command
            outcome = self._run_one(transactor, step, values if is_own else None, repeatable=True)
            result = outcome if is_own else result
        return result

    def _run_one(self, transactor: Transactor, statement: Statement, values: Values, *, repeatable: bool) -> Result:
        effective = effective_statement(transactor, statement)
        statement = self._functions.provide_functions(transactor, statement, effective, executing=True)
        if effective.writes[0].kind is Kind.DATABASE:
            transactor.sequences.stop()
            return run_database_statement(self._loader, transactor, statement, values)
        transactor.store.space.allows_checkpoints()

        def work(unit: Unit) -> Result:
            targets = resolve_writes(transactor, effective)
            check_targets(transactor, effective, targets)
            self._note_prepared(transactor, unit, statement, effective, targets)
            rows = [each for each in targets if each.verb in ROW_VERBS and effective.command != "CREATE TRIGGER"]
            if unit.structure.constraints:
                for each in rows:
                    check_identities(unit, effective, each)
            self._note_rows(unit, rows)
            if statement.command not in ("PREPARE", "CREATE TRIGGER"):
                transactor.sequences.prepare(unit, effective, [(each.write, each.name) for each in targets])

            def write(step: Statement) -> Result:
                run = [] if step.command == "PREPARE" else rows
                check_old_tables(unit, step, values, run)
                return passing_on_all_rows(
                    unit, effective, run, lambda: write_rows(transactor, unit, step, values, rows)
                )

            def run_statement() -> Result:
                if len(rows) == len(targets):
                    return write(statement)
                unit.begin()
                self._keys.before_definition(unit)
                define = partial(run_table_statement, transactor, unit, targets[0], write)
                return run_definition(self._running, transactor, unit, statement, targets, define)

            changed = [] if statement.command == "PREPARE" else rows
            result = self._keys.write(unit, statement, values, changed, run_statement, partial(self.run, transactor))
            unit.writes += 1
            return result

        return transactor.atomically(work, bare=True, repeatable=repeatable)

    def _note_prepared(
        self, transactor: Transactor, unit: Unit, statement: Statement, effective: Statement, targets: list[Written]
    ) -> None:
        """Remember a PREPARE's targets, and count them as written by its EXECUTE, whose names may not be rebound."""
        if statement.command == "PREPARE" and statement.prepared_name:
            self.prepared_targets(transactor)[statement.prepared_name] = targets
        elif statement.prepared_name:
            former = self.prepared_targets(transactor).get(statement.prepared_name, [])
            check_targets(transactor, effective, former)
            unit.touch([each.name for each in former])

    def _note_rows(self, unit: Unit, targets: Sequence[Written]) -> None:
        """Record the tables whose rows are about to be written, by the statement or by a client's triggers."""
        tables = [target.name for target in targets if target.name.key[0] != TEMP_DATABASE]
        for table in tables:
            unit.write_in(table.database)
            if table.key[0] in unit.store.features.databases_with_triggers:
                unit.footprint.whole_databases.add(table.key[0])
                unit.footprint.triggered |= unit.store.features.written_by_triggers(table, ROW_VERBS)
        unit.touch(tables)
        watched = unit.structure.log_at
        for target in targets:
            if target.verb in (Verb.UPDATE, *MERGING_VERBS):
                unit.footprint.updated.add(target.name)
            if target.name in watched:
                unit.footprint.rewrites_keys |= target.verb in (Verb.UPDATE, *MERGING_VERBS)


def effective_statement(transactor: Transactor, statement: Statement) -> Statement:
    """Return the PREPARE that an EXECUTE runs, and any other statement as it is."""
    if statement.prepared_name is None or statement.command in ("PREPARE", "DEALLOCATE"):
        return statement
    return transactor.db.prepared.get(statement.prepared_name, statement)
