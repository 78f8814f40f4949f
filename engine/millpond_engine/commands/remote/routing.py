"""Deciding where a statement that may name a target runs: on the target, here, or in part on each."""

from collections.abc import Callable

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.nodes import NoCache
from millpond_engine.commands.remote.inserting import RemoteInsert
from millpond_engine.commands.remote.remote import RemoteStatement, describe_on, over_copies
from millpond_engine.duck import seam
from millpond_engine.duck.results import PendingQuery, Result, Values
from millpond_engine.remote.native import NativeCall, native_call
from millpond_engine.remote.remotes import Remotes
from millpond_engine.store.transactor import Transactor


def execute(
    remotes: Remotes,
    transactor: Transactor,
    statement: Statement,
    values: Values,
    run: Callable[[Statement, Values], Result],
) -> Result:
    """Run a statement on a target, or prepare it and hand it to `run`, which runs an ordinary statement here."""
    if call := _native(remotes, statement):
        return _run_native(remotes, transactor, call)
    remote = _remote(remotes, transactor, statement)
    if remote is None:
        return run(statement, values)
    if remote.runs_there:
        return remote.run_there(values)
    if not _is_insert(remote):
        return run(remote.for_here(values, executing=True), values)
    insert = RemoteInsert.of(statement)
    query = classify(over_copies(remotes, transactor, insert.query, values, executing=True))
    rows, target = run(query, insert.query_values(values)).rows, insert.name.target
    assert isinstance(rows, PendingQuery)
    return remotes.writing(
        transactor, target, lambda links: insert.send(links.server(target), transactor, rows, values)
    )


def describe(
    remotes: Remotes,
    transactor: Transactor,
    statement: Statement,
    values: Values,
    bind: Callable[[Statement, Values], seam.Signature],
) -> seam.Signature:
    """Describe a statement as `execute` would run it. `bind` describes an ordinary statement here."""
    statement = _plain(statement)
    if _native(remotes, statement):
        return seam.Signature([], [], [], "nothing", True)
    remote = _remote(remotes, transactor, statement)
    if remote is None:
        return bind(statement, values)
    if remote.runs_there:
        with remotes.reading(transactor, remote.target) as server:
            return describe_on(server, transactor, remote.text_there)
    if not _is_insert(remote):
        return bind(remote.for_here(values, executing=False), values)
    insert = RemoteInsert.of(statement)
    query = classify(over_copies(remotes, transactor, insert.query, values, executing=False))
    parameters = bind(query, insert.query_values(values)).parameters
    if not insert.tail:
        return seam.Signature([], [], parameters, "nothing", True)
    with remotes.reading(transactor, insert.name.target) as server:
        tail = insert.describe_tail(server, transactor)
    return tail._replace(parameters=list(dict([*tail.parameters, *parameters]).items()))


def for_target(remotes: Remotes, transactor: Transactor, statement: Statement, typed: str) -> Statement | None:
    """Return the statement as `typed` if it runs on a target, which must see PostgreSQL's own spellings."""
    remote = (
        _remote(remotes, transactor, _plain(classify(typed)))
        if _remote(remotes, transactor, _plain(statement))
        else None
    )
    return classify(typed) if remote and remote.runs_there else None


def with_typed_tail(remotes: Remotes, transactor: Transactor, statement: Statement, typed: str) -> Statement:
    """Restore the `typed` ON CONFLICT and RETURNING of an INSERT of local rows, which the target runs."""
    remote = None if statement.text == typed else _remote(remotes, transactor, _plain(statement))
    if remote is None or not _is_insert(remote) or not (tail := RemoteInsert.of(remote.statement).tail):
        return statement
    before, _, after = statement.text.rpartition(tail)
    return classify(before + RemoteInsert.of(_plain(classify(typed))).tail + after)


def keeping_targets_part(remotes: Remotes, transactor: Transactor, statement: Statement, typed: str) -> Statement:
    """Return `statement`, which is `typed` in DuckDB's spelling, with what a target reads left as typed."""
    return for_target(remotes, transactor, statement, typed) or with_typed_tail(remotes, transactor, statement, typed)


def _plain(statement: Statement) -> Statement:
    return classify(statement.pipeline.text) if isinstance(statement.pipeline, NoCache) else statement


def _remote(remotes: Remotes, transactor: Transactor, statement: Statement) -> RemoteStatement | None:
    if statement.pipeline or statement.words.isdisjoint(remotes.servers):
        return None
    remote = RemoteStatement(remotes, transactor, statement)
    return remote if remote.names else None


def _is_insert(remote: RemoteStatement) -> bool:
    return remote.statement.command == "INSERT" and len(remote.statement.writes) == len(remote.remote_writes) == 1


def _native(remotes: Remotes, statement: Statement) -> NativeCall | None:
    call = native_call(statement)
    return call if call and call.target in remotes.servers else None


def _run_native(remotes: Remotes, transactor: Transactor, call: NativeCall) -> Result:
    transactor.require_writer()
    if transactor.transaction and transactor.transaction.read_only:
        raise SqlError(
            State.READ_ONLY_SQL_TRANSACTION, f"cannot execute {call.target}.native in a read-only transaction"
        )
    remotes.writing(transactor, call.target, lambda links: links.to_sql(call.target).run_native(call.sql))
    return Result()
