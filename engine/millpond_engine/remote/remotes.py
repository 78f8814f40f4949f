"""The targets by name, and the transaction on a target that a statement takes part in."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import SecretStr

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold
from millpond_engine.model.names import TEMP_DATABASE, Name
from millpond_engine.model.settings import EngineSettings
from millpond_engine.remote.absences import Absences
from millpond_engine.remote.attached import AttachedDatabase
from millpond_engine.remote.cluster.cluster import Cluster
from millpond_engine.remote.lakes.lakes import Lakes
from millpond_engine.remote.lakes.target import LakeTarget
from millpond_engine.remote.postgres.server import Server
from millpond_engine.remote.postgres.target import PostgresTarget
from millpond_engine.remote.protocols import Target
from millpond_engine.remote.runner import ScriptRunner
from millpond_engine.remote.transactions import Links
from millpond_engine.store.transactions.block import Isolation
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

T = TypeVar("T")

# The kinds of target by URL scheme. Any other text goes to libpq, which also takes `postgres://` and `host=...`.
KINDS: dict[str, Callable[[str, SecretStr], Target]] = {
    "postgresql": PostgresTarget,
}


class Remotes:
    """Finds targets by their folded names. `servers` are the PostgreSQL ones, whose tables statements can name.

    A statement that has none of the `words` names no table of a server or a lake.
    """

    def __init__(self, settings: EngineSettings, runner: Callable[[], ScriptRunner]) -> None:
        self.runner = runner
        self.cluster = Cluster(settings, settings.cluster) if settings.cluster else None
        self._configured = {fold(name): _configured(fold(name), each.url) for name, each in settings.targets.items()}
        self.servers = {name: each for name, each in self._configured.items() if isinstance(each, PostgresTarget)}
        self.lakes = Lakes(settings)
        self.absences = Absences()
        self._attached: dict[str, AttachedDatabase] = {}
        self._script_links: dict[Transactor, Links] = {}
        databases = (Path(settings.database).stem, *settings.attach)
        if taken := self._configured.keys() & map(fold, databases):
            raise SqlError(State.CONFIG_FILE_ERROR, f"[targets.{taken.pop()}] has the name of a database")
        if both := self.lakes.names & {*self._configured, *map(fold, databases), "system", TEMP_DATABASE}:
            raise SqlError(State.CONFIG_FILE_ERROR, f"[lakes.{min(both)}] has the name of a database or a target")
        self._configured |= dict.fromkeys(self.lakes.names, LakeTarget(self.lakes))
        self.words = self.lakes.words.union(self.servers)

    def target(self, name: str) -> Target:
        """Return the configured target of this name, or else take it for an attached database, which may be absent."""
        return self._configured.get(name) or self._attached.setdefault(name, AttachedDatabase(name, self.runner()))

    def require(self, transactor: Transactor, name: str) -> Target:
        """Return the configured target or attached database of this name, or raise 3D000."""
        if name not in self._configured and name not in transactor.store.catalog.structure.databases:
            raise SqlError(
                State.INVALID_CATALOG_NAME,
                f"There is no target or attached database named '{name}'",
                hint=f"Add [targets.{name}], [lakes.{name}] or [attach.{name}] to the configuration file.",
            )
        return self.target(name)

    def loaded_tables(self) -> list[Name]:
        """Return the tables of attached databases that have been loaded, whose later writes must be remembered."""
        return [name for each in self._attached.copy().values() for name in each.loaded_at.copy()]

    def close(self) -> None:
        for target in self._configured.values():
            target.close()
        if self.cluster:
            self.cluster.close()

    def links(
        self, transactor: Transactor, loading: str | None = None, isolation: Isolation = Isolation.READ_COMMITTED
    ) -> Links:
        """Return a new set of transactions on targets, which the caller commits and closes."""
        return Links(partial(self.require, transactor), transactor, loading, isolation)

    @contextmanager
    def script_transactor(self, links: Links) -> Iterator[Transactor]:
        """Open a transactor whose statements on targets take part in `links`, and which is cancelled with their load.

        A script needs its own, because the load's transactor may write only the target's database.
        """
        with links.transactor.peers.worker("publisher") as own, links.transactor.db.also_cancelling(own.db):
            self._script_links[own] = links
            try:
                yield own
            finally:
                del self._script_links[own]

    @contextmanager
    def reading(self, transactor: Transactor, target: str) -> Iterator[Server]:
        """Give a transaction in which to read a server: the one that the transactor has open there, or a new one.

        A read that fails leaves the open transaction usable.
        """
        links = self._script_links.get(transactor) or _links_of(transactor.unit)
        if not (links and target in links.open) and _keeps_snapshot(transactor):
            links = transactor.atomically(partial(self._join, transactor))
            links.only_read.add(target)
        if links and (target in links.open or target in links.only_read):
            server = links.server(target)
            with server.savepoint():
                if target in links.only_read:
                    server.run("SET LOCAL transaction_read_only = on")
                yield server
        else:
            with closing(self.servers[target].begin(transactor, "REPEATABLE READ READ ONLY")) as server:
                yield server

    def writing(self, transactor: Transactor, target: str, work: Callable[[Links], T]) -> T:
        """Run `work` in a transaction on the target that ends with the transactor's own, or with its script's load."""
        if lent := self._script_links.get(transactor):
            return work(lent)

        def in_unit(unit: Unit) -> T:
            unit.write_in(target)
            links = self._join(transactor, unit)
            links.only_read.discard(target)
            unit.writes += 1
            return work(links)

        return transactor.atomically(in_unit, repeatable=False)

    def _join(self, transactor: Transactor, unit: Unit) -> Links:
        """Return the transactions that end with the unit, at the isolation level of the client's transaction."""
        isolation = transactor.transaction.isolation if transactor.transaction else Isolation.READ_COMMITTED
        links = unit.participant = _links_of(unit) or self.links(transactor, None, isolation)
        return links


def _configured(name: str, url: SecretStr) -> Target:
    return KINDS.get(url.get_secret_value().partition("://")[0], PostgresTarget)(name, url)


def _links_of(unit: Unit | None) -> Links | None:
    return unit.participant if unit and isinstance(unit.participant, Links) else None


def _keeps_snapshot(transactor: Transactor) -> bool:
    transaction = transactor.transaction
    return transactor.is_client and transaction is not None and transaction.isolation.has_one_snapshot
