"""What the server keeps for one client between its statements."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from buenavista.core import Session as BuenaVistaSession

from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.tokens import has_more_tokens
from millpond_engine.api import Notice, Session, Values
from millpond_proxy.config import Limits
from millpond_proxy.session.interruption import Interruption
from millpond_proxy.session.portals import Portal, Portals, Prepared
from millpond_proxy.session.request import EMPTY, Request, parse_request, parse_requests
from millpond_proxy.session.runner import Runner
from millpond_proxy.session.transactions import Transactions
from millpond_proxy.settings.definitions import MESSAGE_LEVELS
from millpond_proxy.settings.store import SessionSettings


def no_such_statement(name: str) -> SqlError:
    return SqlError(State.INVALID_SQL_STATEMENT_NAME, f'prepared statement "{name}" does not exist')


class ClientState(BuenaVistaSession):  # type: ignore[misc]
    """One client's settings, transaction, prepared statements and portals, within the configured limits."""

    def __init__(self, session: Session, server_values: Mapping[str, str], limits: Limits) -> None:
        super().__init__()
        self.session = session
        self._limits = limits
        self._notify, session.notify = session.notify, self._filter_notice
        self.settings = SessionSettings(session, server_values)
        self.portals = Portals(limits.buffered_portal_size)
        self.transactions = Transactions(session, self.settings, self.portals, self.warn)
        self.runner = Runner(session, self.settings, self.portals, self.transactions)
        self.interruption = Interruption(session)
        self.prepared: dict[str, Prepared] = {}
        self.prepared_in_duckdb: dict[str, Prepared] = {}  # by folded name

    def parse(self, text: str) -> tuple[Request, ...]:
        """Split a message into requests, after checking it against the size limits."""
        self.interruption.begin_message()
        size, tokens, hint = self._limits.statement_size, self._limits.statement_tokens, "Send bulk data by COPY."
        if len(text) > size:
            message = f"SQL of {len(text)} characters is over the limit of {size} (limits.statement_size)"
            raise SqlError(State.PROGRAM_LIMIT_EXCEEDED, message, hint=hint)
        if has_more_tokens(text, tokens):
            message = f"SQL is over the limit of {tokens} tokens (limits.statement_tokens)"
            raise SqlError(State.PROGRAM_LIMIT_EXCEEDED, message, hint=hint)
        return parse_requests(text) or (EMPTY,)

    def parse_one(self, text: str) -> Request:
        requests = self.parse(text)
        if len(requests) > 1:
            raise SqlError(State.SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement")
        return requests[0]

    def add_portal(self, name: str, portal: Portal) -> None:
        self.require_room(name)
        self.portals.add(name, portal)

    def require_free_name(self, name: str) -> None:
        """Raise an error unless a further statement can be prepared under this name."""
        if name and name in self.prepared:
            raise SqlError(State.DUPLICATE_PREPARED_STATEMENT, f'prepared statement "{name}" already exists')
        self.require_room(name)

    def require_room(self, name: str) -> None:
        """Raise an error if one more named statement or cursor would pass the session's limit."""
        limit = self._limits.prepared_statements
        if name and len(self.prepared) + len(self.portals) >= limit:
            message = f"this session already has {limit} prepared statements and cursors (limits.prepared_statements)"
            raise SqlError(State.PROGRAM_LIMIT_EXCEEDED, message)

    def lock_rows(self, request: Request, values: Values) -> None:
        """Take the locks that a statement's FOR UPDATE and like clauses ask for, before it runs."""
        for clause in request.locking:
            self.prepare_for_lookup()
            self.session.locking.lock_rows(clause, values)

    def with_rows_locked(self, portal: Portal) -> Portal:
        """Take a portal's row locks, and return the portal to run. After SKIP LOCKED it reads just the locked rows."""
        request, prepared = portal.prepared.request, portal.prepared
        if query := request.skipping_query:
            self.prepare_for_lookup()
            fetch = partial(self.runner.fetch, declared=prepared.declared, values=portal.values)
            if text := self.session.locking.lock_free_rows(request.locking[0], query, portal.values, fetch):
                return replace(portal, prepared=replace(prepared, request=parse_request(text)))
        self.lock_rows(request, portal.values)
        return portal

    def prepare_for_lookup(self) -> None:
        """Free the connection, and give it the search path that is due, so that names can be resolved."""
        self.portals.free_connection()
        self.settings.search_path.catch_up()

    def reset(self) -> None:
        """Return the session to the state that it had at login."""
        self.session.reset()
        self.runner = Runner(self.session, self.settings, self.portals, self.transactions)
        self.settings.start_over()

    def warn(self, state: State, message: str) -> None:
        self._filter_notice(Notice(message, "WARNING", state))

    def _filter_notice(self, notice: Notice) -> None:
        least = self.settings.get("client_min_messages")
        if MESSAGE_LEVELS.index(notice.severity.lower()) >= MESSAGE_LEVELS.index(least):
            self._notify(notice)
