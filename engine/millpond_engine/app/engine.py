"""Builds the engine's parts from the lowest layer up, and starts and stops the work that goes on by itself."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import duckdb

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError
from millpond_dialect.pipeline.nodes import Definition
from millpond_engine.app.checkpoints import Checkpointer
from millpond_engine.app.dialects import Dialects
from millpond_engine.app.housekeeping import Housekeeper
from millpond_engine.app.plain_views import follow_definitions
from millpond_engine.app.recovery import recover
from millpond_engine.app.session import Session
from millpond_engine.commands.access.former_users import revoke_from_others
from millpond_engine.commands.dispatch import Dispatcher
from millpond_engine.commands.loading import DatabaseLoader
from millpond_engine.commands.monitoring.functions import Monitors
from millpond_engine.duck.errors import translate
from millpond_engine.duck.results import Notice
from millpond_engine.model.clock import Clock
from millpond_engine.model.names import Name
from millpond_engine.model.privileges import Role, user_changed
from millpond_engine.model.records import View
from millpond_engine.model.settings import EngineSettings
from millpond_engine.publish.channels import Channels
from millpond_engine.publish.publisher import Publisher
from millpond_engine.publish.service import Publications
from millpond_engine.publish.subscriptions.service import Subscriptions
from millpond_engine.refresh.binding import Binder
from millpond_engine.refresh.record import Record
from millpond_engine.refresh.run import Refresher
from millpond_engine.refresh.running import Running
from millpond_engine.refresh.validated_views import ValidatedViews
from millpond_engine.remote.remotes import Remotes
from millpond_engine.schedule.scheduler import Scheduler
from millpond_engine.sources.feeds.service import Feeds
from millpond_engine.store.daemon import Daemon
from millpond_engine.store.state import Store
from millpond_engine.store.transactor import SERVER_USER, Transactor, Transactors


class Engine:
    def __init__(self, settings: EngineSettings, clock: Clock | None = None) -> None:
        self.settings = settings
        # Three calls go upward, to parts that are built later: running a script, defining a function, and recovery.
        self.remotes = Remotes(settings, lambda: self.dispatcher)
        self.store = Store(settings, clock or Clock())
        self.transactors = Transactors(self.store, lambda: recover(self.transactors, self._loader))
        self.running = Running(self.transactors)
        self.refresher = Refresher(Binder(self.remotes, self._define_function, self._translate_again), self.running)
        self.scheduler = Scheduler(self.transactors, self.refresher)
        self.publisher = Publisher(self.transactors, self.refresher, self.remotes)
        publications = Publications(self.transactors, self.publisher)
        self.feeds = Feeds(self.transactors)
        self.transactors.listeners += [self.scheduler, publications, self.feeds]
        self.transactors.followers.append(follow_definitions)
        self._channels, self._subscriptions = Channels(), Subscriptions(self.transactors, self.running)
        self.store.before_commit.append(self._subscriptions.before_commit)
        self.running.observers += [publications.notice_run, self._channels.notice_run]
        self._loader = DatabaseLoader(self.refresher.binder, self.scheduler)
        self._monitors = Monitors(self.refresher, self.scheduler, self.publisher, self.feeds)
        self.dispatcher = Dispatcher(self.refresher, self.scheduler, publications, self._loader, self.feeds)
        self._validated = ValidatedViews(self.refresher.binder)
        self.housekeeper = Housekeeper(
            self.transactors, self.refresher.binder, self._validated, self.scheduler, self.publisher
        )
        self.checkpointer = Checkpointer(self.transactors)
        self.transactors.listeners.append(self.refresher.stale_times)
        self._alerts = self._build_alerts()
        self._start()

    def connect(
        self,
        database: str | None = None,
        *,
        user: str = SERVER_USER,
        role: Role = Role.READ_WRITE,
        notify: Callable[[Notice], object] = lambda notice: None,
        terminate: Callable[[SqlError], object] | None = None,
    ) -> Session:
        """Open a client's session. A name that no attached database has selects the served one."""
        return Session(
            self.dispatcher,
            self.checkpointer,
            self._channels,
            self._subscriptions,
            self.transactors,
            database,
            user=user,
            role=role,
            notify=notify,
            terminate=terminate,
        )

    def set_users(self, users: Mapping[str, Role]) -> None:
        """Record who the users are, end the sessions of those who are gone or have another role, and revoke grants."""
        former = self.store.users
        if former and users.keys() - former.keys():
            revoke_from_others(self.transactors, former)  # A database that was attached since may have grants to them.
        self.store.users = users
        for each in self.transactors.all():
            if each.terminate and users and users.get(each.user) is not each.role:
                each.terminate(user_changed(each.user))
        if users and users.keys() != former.keys():
            revoke_from_others(self.transactors, users)

    def recover(self) -> None:
        """Reopen the database if DuckDB has invalidated it."""
        self.transactors.recover()

    def add_function(self, name: str, function: Callable[..., Any], parameters: Sequence[str], returns: str) -> None:
        """Let every session's SQL call a Python function."""
        self.store.instance.add_function(name, function, parameters, returns)

    def duckdb_settings(self) -> dict[str, str]:
        """Return the value that each of DuckDB's settings has in a new connection, by lower-case name and alias."""
        with self.store.cursor() as cursor:
            rows = cursor.execute("SELECT lower(name), coalesce(value, ''), aliases FROM duckdb_settings()").fetchall()
        return {each: value for name, value, aliases in rows for each in (name, *aliases)}

    def view_names(self) -> Collection[Name]:
        return self.store.catalog.structure.view_at.keys()

    def client_states(self) -> list[str]:
        """Return the state of each connected client, as pg_stat_activity shows it."""
        return [each.activity.state for each in self.transactors.all() if each.is_client]

    def observe_runs(self, observer: Callable[[Record], object]) -> None:
        """Call `observer` with the record of every run that is logged from now on."""
        self.running.observers.append(observer)

    def catch_up(self) -> list[View]:
        """Start the runs that are only being delayed, and return the views that still have a run or load to finish."""
        # A run can start a load, and a load a run, so one look at each could miss the handover.
        return self.scheduler.catch_up() or self.publisher.unfinished() or self.scheduler.catch_up()

    def failed_loads(self) -> dict[View, str]:
        """Return the error of each view whose last load into its target failed."""
        return self.publisher.failures()

    def close(self) -> None:
        self.store.is_closing = True
        for part in (self.feeds, self.scheduler, self.publisher, self.housekeeper, self.checkpointer, self.running):
            part.stop()
        if self._alerts:
            self._alerts.stop()
        with suppress(duckdb.Error), self.transactors.worker("shutdown") as transactor:
            self._validated.write(transactor)
        for transactor in self.transactors.all():
            transactor.disconnect()
        self.store.instance.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self) -> None:
        try:
            with self.transactors.worker("startup") as transactor:
                self._loader.sync_databases(transactor)
                self._validated.read(transactor)
        except Exception as error:
            self.store.instance.close()
            raise translate(error) from error
        for part in (self.running, self.scheduler, self.housekeeper, self.checkpointer, self.publisher, self.feeds):
            part.start()
        if self._alerts:
            self._alerts.start()

    def _build_alerts(self) -> Daemon | None:
        if not self.settings.alerts:
            return None
        from millpond_engine.publish.alerts.service import Alerts  # Its HTTP library is slow to load.

        alerts = Alerts(self.transactors, self.refresher, self.publisher, self.feeds)
        self.running.observers.append(alerts.notice_run)
        return alerts

    def _define_function(self, transactor: Transactor, name: str, statement: Statement, executing: bool) -> None:
        self._monitors.define(transactor, name, statement, executing)

    def _translate_again(self, transactor: Transactor, definition: Definition) -> Definition:
        return Dialects(self.dispatcher, transactor).translate_again(definition)
