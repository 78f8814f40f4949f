"""BEGIN, COMMIT, ROLLBACK and savepoints."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.cursor import Cursor
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal
from millpond_proxy.settings.definitions import ISOLATION_LEVELS
from millpond_proxy.utility.base import Action, Parser, Utility, identifier

if TYPE_CHECKING:
    from millpond_proxy.session.client import Client

_MODES = {
    **{f"isolation level {level}": ("transaction_isolation", level) for level in ISOLATION_LEVELS},
    "read only": ("transaction_read_only", "on"),
    "read write": ("transaction_read_only", "off"),
    "deferrable": ("transaction_deferrable", "on"),
    "not deferrable": ("transaction_deferrable", "off"),
}


@dataclass
class End(Utility):
    commit: bool
    chain: bool
    ends_transaction = True

    def run(self, client: "Client", portal: Portal) -> Outcome:
        return Outcome("COMMIT" if client.transactions.end(self.commit, self.chain) else "ROLLBACK")


@dataclass
class RollbackTo(Utility):
    name: str
    ends_transaction = True

    def run(self, client: "Client", portal: Portal) -> Outcome:
        client.transactions.rollback_to(self.name)
        return Outcome("ROLLBACK")


def parse_modes(cursor: Cursor) -> dict[str, str]:
    """The rest of the statement, as settings and their values."""
    modes = []
    while not cursor.done:
        mode = next((mode for words, mode in _MODES.items() if cursor.accept(*words.split())), None)
        modes.append(mode or cursor.fail("ISOLATION LEVEL, READ ONLY or READ WRITE"))
        cursor.accept(",")
    return dict(modes)


def _begin(cursor: Cursor, tag: str = "BEGIN") -> Utility:
    cursor.choose("transaction", "work")
    modes = parse_modes(cursor)
    return Action(tag, lambda client: client.transactions.begin(modes))


def _start(cursor: Cursor) -> Utility:
    return _begin(cursor, "START TRANSACTION")


def _end(cursor: Cursor, commit: bool = True) -> Utility:
    if cursor.at("prepared"):
        raise SqlError(State.FEATURE_NOT_SUPPORTED, "two-phase commit is not supported")
    cursor.choose("transaction", "work")
    if not commit and cursor.accept("to"):
        return RollbackTo(_savepoint_name(cursor))
    return End(commit, chain=not cursor.accept("and", "no", "chain") and cursor.accept("and", "chain"))


def _rollback(cursor: Cursor) -> Utility:
    return _end(cursor, commit=False)


def _savepoint(cursor: Cursor) -> Utility:
    name = identifier(cursor)
    return Action("SAVEPOINT", lambda client: client.transactions.savepoint(name))


def _release(cursor: Cursor) -> Utility:
    name = _savepoint_name(cursor)
    return Action("RELEASE", lambda client: client.transactions.release(name))


def _savepoint_name(cursor: Cursor) -> str:
    if cursor.peek(1):
        cursor.accept("savepoint")
    return identifier(cursor)


PARSERS: dict[str, Parser] = {
    "BEGIN": _begin,
    "START": _start,
    "COMMIT": _end,
    "END": _end,
    "ROLLBACK": _rollback,
    "ABORT": _rollback,
    "SAVEPOINT": _savepoint,
    "RELEASE": _release,
}
