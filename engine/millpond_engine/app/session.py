"""A client's connection to the engine."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.postgres.grants import Privilege
from millpond_engine.app.checkpoints import Checkpointer
from millpond_engine.app.dialects import Dialects
from millpond_engine.app.locking import Locking, Savepoints
from millpond_engine.app.plans import as_query_plan
from millpond_engine.app.targets import Targets
from millpond_engine.codecs.parameters import decode_parameter
from millpond_engine.codecs.rows import Column, RowStream
from millpond_engine.commands.access.checking import has_privilege
from millpond_engine.commands.bulk.batch.planner import Batches
from millpond_engine.commands.bulk.copy.opening import Copies
from millpond_engine.commands.dispatch import Dispatcher
from millpond_engine.commands.naming import shown
from millpond_engine.commands.plan.deploying import Deployment
from millpond_engine.commands.row_ids import with_row_ids
from millpond_engine.commands.subscribing import Subscriber
from millpond_engine.commands.writes.declared_columns import declared_columns
from millpond_engine.commands.writes.domains import find_domain, with_domains
from millpond_engine.duck import seam
from millpond_engine.duck.errors import translate
from millpond_engine.duck.resolution import existing_schemas
from millpond_engine.duck.results import PendingQuery, Result, Values
from millpond_engine.model.names import Name
from millpond_engine.model.privileges import Role
from millpond_engine.publish.channels import Channels, Notifications
from millpond_engine.publish.subscriptions.service import Subscriptions
from millpond_engine.query.repeatable import builtins
from millpond_engine.store.transactions.block import Transaction
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor, Transactors


class Session(Transactor):
    """A transactor that runs a client's statements. The proxy uses its methods, and none of the parts behind them.

    If a `canceller` is set, requests to cancel go to it, and it calls `clear_cancellation` when a statement ends.
    With `iso_intervals`, results have their intervals in ISO 8601's format.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        checkpointer: Checkpointer,
        channels: Channels,
        subscriptions: Subscriptions,
        peers: Transactors,
        database: str | None,
        **login: Any,
    ) -> None:
        self._dispatcher, self._checkpointer = dispatcher, checkpointer
        self.targets = Targets(dispatcher.remotes, self)
        self.dialects = Dialects(dispatcher, self)
        self.batches, self.copies = Batches(dispatcher, self), Copies(dispatcher, self, self.dialects.copied_results)
        self.notifications, self.subscriber = Notifications(channels, self), Subscriber(subscriptions, self)
        self.locking, self.savepoints = Locking(dispatcher.admission, self), Savepoints(dispatcher.admission, self)
        self.canceller: Callable[[], object] | None = None
        self.iso_intervals = False
        super().__init__(peers, database, **login)
        self.db.name_user(self.user)

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        return self.db.connection

    # The client's statements, which pass every check.

    def execute(self, statement: Statement, values: Values = None, *, repeatable: bool = True) -> Result:
        """Run a statement. One that is not `repeatable` reads something only once, so it is never retried."""
        if self.canceller is None:
            self.clear_cancellation()
        return self._dispatcher.execute(self, statement, values, repeatable=repeatable)

    def describe(self, statement: Statement, values: Values = None) -> seam.Signature:
        """Return the statement's result columns and parameters without running it."""
        return self._dispatcher.describe(self, statement, values)

    def deploy(self, deployment: Deployment, *, applies: bool) -> dict[str, Any]:
        """Plan or apply a deployment, outside any transaction block, and return its changes as JSON's values."""
        try:
            return self._dispatcher.deployer.deploy(self, deployment, applies=applies)
        except Exception as error:
            raise self.translated(error) from error

    def stream(
        self,
        rows: PendingQuery | duckdb.DuckDBPyRelation,
        formats: Sequence[int] = (),
        described: Sequence[Column] | None = None,
        announced: Mapping[int, int] | None = None,
    ) -> RowStream:
        """Start reading a result's rows. The connection is busy until the stream is closed or buffered."""
        stream = RowStream(rows, self.db.connection, formats, described, announced)
        if self.iso_intervals:
            stream.use_iso_intervals()
        return stream

    def as_query_plan(self, explain: Statement, result: Result) -> Result:
        """Return the result of an EXPLAIN in the shape that it has in PostgreSQL."""
        try:
            return as_query_plan(self.db.connection, explain, result)
        except Exception as error:
            raise translate(error) from error

    def fetch(self, statement: Statement, values: Values = None) -> list[dict[str, Any]]:
        """Run a query, and return each row as Python values by column name."""
        query = self.execute(statement, values).rows
        assert isinstance(query, PendingQuery)
        try:
            rows = self.db.connection.execute(query.sql, query.values).fetchall()
        except Exception as error:
            raise translate(error) from error
        names = [column[0] for column in self.db.connection.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def decode_parameter(
        self, oid: int, binary: int, data: bytes | None, inferred: DuckDBPyType | None = None, must_fit: bool = False
    ) -> Any:
        """Return a parameter of a Bind message as a value that `execute` takes."""
        return decode_parameter(oid, binary, data, inferred, self.db.connection, must_fit)

    def may_read(self, table: Name) -> bool:
        return has_privilege(self, table, Privilege.SELECT)

    def with_domains(self, statement: Statement) -> Statement:
        """Return a statement with the domains of the columns that it defines spelled out."""
        return with_domains(self, statement)

    def with_row_ids(self, statement: Statement) -> Statement:
        """Return a statement with DuckDB's row ids in the place of `ctid`."""
        return with_row_ids(self, statement)

    def declared_types(self, table: Name) -> list[str]:
        """Return the declared type of each of a relation's columns. It is empty where DuckDB's type says it all."""
        return [column.declared for column in declared_columns(self, table.key)]

    def has_domain(self, name: Parts) -> bool:
        return find_domain(self, name) is not None

    def prepared_statement(self, name: str) -> Statement | None:
        """Return the PREPARE statement that defined this folded name."""
        return self.db.prepared.get(name)

    # The server's own SQL, which passes no check and so must hold nothing that a client wrote.

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self.db.query(sql)

    def query_arrow(self, sql: str) -> pa.Table:
        return seam.submit(self.db.connection, sql, None, "arrow").arrow_reader().read_all()

    def column_names(self, sql: str) -> list[str]:
        """Return the names of a query's columns without running it."""
        return list(seam.bind(self.db.connection, sql).names)

    def parse_type(self, spelling: str) -> DuckDBPyType:
        return self.db.connection.sqltype(spelling)

    def is_provided(self, name: str) -> bool:
        """Return whether the server's temporary object of this name exists. A rollback removes them all."""
        return name in self.db.provided

    def provide(self, name: str, source: str | pa.Table) -> None:
        """Make one of the server's temporary objects, from its CREATE statement or as a view of an Arrow table."""
        if isinstance(source, str):
            self.db.query(source)
        else:
            self.db.connection.register(name, source)
        self.db.provided.add(name)
        if self.unit:
            self.unit.provisions[name] = partial(self.provide, name, source)

    # Settings and names.

    def configure(self, name: str, value: str | None) -> None:
        """Set one of DuckDB's settings for this session. None restores its default."""
        self.db.configure(name, value)

    @property
    def chosen_settings(self) -> Mapping[str, str]:
        return self.db.settings.chosen

    @property
    def search_path(self) -> Sequence[tuple[str, str]]:
        """The database and schema of each entry. The first is where new objects go."""
        return self.db.settings.context.search_path

    def schemas(self) -> dict[tuple[str, ...], tuple[str, str]]:
        """Return every schema's database and name as they are spelled, keyed by the two folded."""
        return existing_schemas(self.db.connection)

    def may_hide_builtins(self) -> bool:
        """Return whether a user's macro may have the name of one of DuckDB's functions, and be called instead."""
        routines = self.store.functions.routines
        return bool(self.db.hidden_functions or (routines and not routines.isdisjoint(builtins(self.db.connection))))

    def display_name(self, name: Name) -> str:
        """Return the name without the parts that the session's default schema implies."""
        return shown(self, name)

    # The transaction.

    @property
    def has_snapshot(self) -> bool:
        """Whether DuckDB's transaction is open. Under READ COMMITTED it opens at the block's first write."""
        return self.unit is not None

    @property
    def has_own_schema(self) -> bool:
        """Whether it may see other objects than a new session would, because it has a snapshot or has run DDL."""
        return self.has_snapshot or self.db.schema_changes > 0

    def unit_to_commit(self, transaction: Transaction, unit: Unit) -> Unit:
        self._dispatcher.check_deferred_keys(self, transaction, unit)
        return self.unit or unit

    def reconnect_if_needed(self) -> None:
        """Take a new connection, with its settings, if the database has been opened again."""
        self.db.follow_instance()

    def require_not_cancelled(self) -> None:
        self.db.require_not_cancelled()

    def clear_cancellation(self) -> None:
        self.db.is_cancelled = False

    def reset(self) -> None:
        """Roll back, and forget temporary objects, variables, prepared statements, channels, locks and settings."""
        self.rollback()
        self.notifications.close()
        self.locking.unlock_all_advisory()
        self.db.reset()

    def close(self) -> None:
        self._dispatcher.forget(self)
        self.notifications.close()
        super().close()

    # The server as a whole.

    @property
    def server_key(self) -> Hashable:
        """An object that all sessions of one engine share, by which to key a weak dictionary."""
        return self.peers

    @property
    def users(self) -> Mapping[str, Role]:
        """The configured users. With none, anybody may connect as a read-write user."""
        return self.store.users

    @property
    def last_write(self) -> int:
        """A number that changes whenever any session commits a write."""
        return self.store.commits.last_write

    @property
    def added_bytes(self) -> int:
        """A running total of how much the databases' files have grown."""
        return self._checkpointer.added_bytes

    def age_of_background_runs(self) -> float | None:
        return self.peers.age_of_background_runs()

    def now(self) -> datetime:
        """Return the time by which views are scheduled."""
        return self.store.clock.now()

    def all_sessions(self) -> list[Transactor]:
        """Return every client and worker, this session included."""
        return self.peers.all()

    def retry_checkpoint(self) -> None:
        """Let the next checkpoint be tried at once, because a snapshot that blocked it is being ended."""
        self._checkpointer.try_again()

    def recover(self) -> None:
        """Reopen the database if DuckDB has invalidated it."""
        self.peers.recover()

    def signal(self, pid: int, *, terminate: bool) -> bool:
        """Cancel the statement of the session or worker with this id, or end it. Return False if there is none."""
        target = self.peers.open.get(pid)
        if target is None:
            return False
        if self.role is not Role.READ_WRITE and target.user != self.user:
            raise SqlError(State.INSUFFICIENT_PRIVILEGE, "only a read-write user can signal others' sessions")
        if terminate and target.terminate:
            target.terminate(SqlError(State.ADMIN_SHUTDOWN, "terminating connection due to administrator command"))
        canceller = target.canceller if isinstance(target, Session) else None
        (canceller or target.cancel)()
        return True
