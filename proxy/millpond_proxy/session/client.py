"""Prepares and runs one client's statements, whether they come from a socket or from a script."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from traceback import clear_frames

from millpond_dialect.errors import SqlError, State
from millpond_engine.api import MAY_INVALIDATE, Values, as_constant, translate
from millpond_engine.codecs.rows import Column
from millpond_proxy.parameters.model import Parameter, parameter_list, values_for
from millpond_proxy.session.crowding import run_despite_refreshes
from millpond_proxy.session.handlers import DESCRIBE, RUN
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal, Prepared
from millpond_proxy.session.request import EMPTY, Request
from millpond_proxy.session.restricted import check_utility
from millpond_proxy.session.state import ClientState
from millpond_proxy.session.syntax import check_syntax


class Client(ClientState):
    """Runs one client's statements. Only `cancel` may be called from another thread.

    A caller without prepared statements needs only `execute_sql`.
    """

    def execute_sql(self, sql: str, deliver: Callable[[Outcome], object], complete: Callable[[str], object]) -> None:
        """Run a message's statements in one transaction, and raise SqlError at the first that fails.

        A syntax error in any of them runs none. For each, `deliver` takes the rows or carries out the COPY, and then
        `complete` is given the command tag. The last tag comes after the commit.
        """
        try:
            requests = self.parse(sql)
            for request in requests[1:]:  # an error in the first one stops the rest in any case
                check_syntax(self.session, request)
        except Exception as exception:
            raise self._fail(exception, None) from None
        for request in requests:
            with self.running(request):
                self.transactions.open_if_needed(len(requests) == 1, request.may_write_rows)
                outcome = self.execute(Portal(Prepared(request)))
                try:
                    deliver(outcome)
                finally:
                    outcome.close()
                self.after_rows(request)
                if request is requests[-1]:
                    self.transactions.finish()
            complete(outcome.status())

    @contextmanager
    def running(self, request: Request) -> Iterator[None]:
        """Return a context in which a statement can be cancelled, times out, and shows in pg_stat_activity.

        Any exception within it fails the transaction, and is raised again as a SqlError.
        """
        self.interruption.arm(self.settings.seconds("statement_timeout"))
        self.session.activity.start(request.text)
        try:
            try:
                self.interruption.check()
                yield
            finally:
                self.interruption.disarm()
        except Exception as exception:
            self.portals.close_in_use()
            raise self._fail(exception, request) from None
        finally:
            self.portals.in_use = None

    def _fail(self, exception: Exception, request: Request | None) -> SqlError:
        """Fail the transaction, and return the error to report, with its position in the client's message."""
        is_as_typed = request is not None and request.statement.text == request.text and not request.reads_catalog
        error = translate(exception, request.text if request and is_as_typed else None)
        if error.state is State.QUERY_CANCELED:
            error = self.interruption.error() or error
        if error.state in MAY_INVALIDATE:  # a query runs while its rows are sent, outside `Session.execute`
            clear_frames(exception.__traceback__)  # a result in one of them would keep the old instance alive
            self.session.recover()
        if request and error.position:
            error.position = None if request.utility else error.position + request.offset
        self.interruption.end_message()
        self.runner.catalog.abandon()
        self.transactions.fail()
        return error

    def mark_idle(self) -> None:
        """Record that nothing runs until the client's next message."""
        self.interruption.end_message()
        state = "idle"
        if transaction := self.session.transaction:
            state = "idle in transaction (aborted)" if transaction.failed else "idle in transaction"
        self.session.activity.stop(state)

    def prepare(self, name: str, text: str, declared: tuple[int, ...]) -> Prepared:
        """Handle Parse. A named statement is checked now; the unnamed one is checked by running, which follows."""
        self.require_free_name(name)
        self.prepared.pop(name, None)
        prepared = Prepared(self.parse_one(text), declared)
        self.require_usable(prepared.request)
        if name:
            self.parameters(prepared, check=True)
        self.prepared[name] = prepared
        return prepared

    def parameters(self, prepared: Prepared, check: bool = False) -> list[Parameter]:
        """Return a statement's parameters. With `check`, even a query that has none is bound, to raise its errors."""
        if prepared.parameters is None:
            request = self._with_parameters(prepared.request)
            may_have_any = "$" in request.text or "?" in request.text
            if request.takes_parameters and (may_have_any or (check and request.is_query)):
                prepared.parameters = self.runner.parameters(request, prepared.declared)
            else:
                prepared.parameters = parameter_list(prepared.declared, {})
        return prepared.parameters

    def _with_parameters(self, request: Request) -> Request:
        """Return the query within a utility statement such as DECLARE, or else the request itself."""
        return self.parse_one(request.utility.query) if request.utility and request.utility.query else request

    def decode(self, prepared: Prepared, formats: Sequence[int], data: Sequence[bytes | None]) -> Values:
        """Convert the parameter values of a Bind to the values that the engine takes."""
        self.interruption.begin_message()
        parameters = self.parameters(prepared)
        if len(data) != len(parameters):
            message = f"bind message supplies {len(data)} parameters, but the statement requires {len(parameters)}"
            raise SqlError(State.PROTOCOL_VIOLATION, message)
        if not parameters:
            return None
        if self.runner.runs_on_target(self._with_parameters(prepared.request)):
            return values_for(parameters, list(map(as_constant, (each.oid for each in parameters), formats, data)))
        self.portals.free_connection()
        decode = self.session.decode_parameter
        values = [
            decode(parameter.declared, format_code, value, parameter.inferred, parameter.must_fit)
            for parameter, format_code, value in zip(parameters, formats, data, strict=True)
        ]
        return values_for(parameters, values)

    def columns(self, prepared: Prepared, values: Values = None) -> list[Column] | None:
        """Return a statement's result columns without running it, or None if it returns no rows."""
        request = prepared.request
        self.require_usable(request)
        if request.utility:
            check_utility(self.session, request)
            describe = DESCRIBE.get(type(request.utility))
            return describe(request.utility, self, prepared) if describe else None
        return None if request is EMPTY else self.runner.columns(request, self.parameters(prepared), values)

    def execute(self, portal: Portal) -> Outcome:
        request = portal.prepared.request
        self.require_usable(request)
        if request.utility:
            check_utility(self.session, request)
            return RUN[type(request.utility)](request.utility, self, portal)
        if request is EMPTY:
            return Outcome("")
        if request.locking:
            portal = self.with_rows_locked(portal)
        return run_despite_refreshes(self.session, self.portals, request, partial(self.runner.run, portal))

    def after_rows(self, request: Request) -> None:
        """Apply the side effects of a query, such as `set_config`, once it has released the connection."""
        if "set_config" in request.statement.calls:
            self.portals.free_connection()
        self.runner.catalog.finish()

    def require_usable(self, request: Request) -> None:
        """Raise 25P02 if the transaction has failed, unless the statement ends it."""
        transaction = self.session.transaction
        if transaction and transaction.failed and not (request.utility and request.utility.ends_transaction):
            transaction.require_usable()

    def in_transaction(self) -> bool:
        return self.session.transaction is not None

    def cancel(self) -> None:
        self.interruption.cancel()

    def close(self) -> None:
        self.interruption.close()
        try:
            self.portals.close_all()
        finally:
            self.session.close()
