"""Passing a limit gives an error that names it, and a client that leaves or stalls holds nothing."""

import struct
from contextlib import ExitStack, suppress

import psycopg
import pytest

from tests.proxy.wire.queries import ENDLESS, ENDLESS_ROWS, state_of
from tests.support.protocol import SYNC, Wire, fields, parse, query
from tests.support.server import ForkedServer
from tests.support.waiting import wait_until

CONFIG = """
[limits]
connections = 4
login_seconds = 1.5
message_size = "100kB"
statement_size = "10kB"
statement_tokens = 3000
idle_write_transaction_seconds = 0.5
stalled_client_seconds = 0.5
buffered_portal_size = "1MB"
prepared_statements = 20
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ForkedServer(tmp_path_factory.mktemp("limits"), ":memory:", config=CONFIG) as server:
        yield server
    assert "Traceback" not in server.log


def log_in(server):
    """The previous test's sessions may not have left yet."""

    def attempt():
        with suppress(KeyError):
            return Wire.logged_in(server.endpoint)

    return wait_until(attempt)


def last_words(wire):
    *_, (code, body) = wire.read_until(None)
    assert (code, fields(body)["V"]) == (b"E", "FATAL")
    return f"{fields(body)['C']} {fields(body)['M']}"


def test_a_full_server_refuses_logins_and_still_cancels(server):
    with ExitStack() as stack:
        first, *_ = [stack.enter_context(log_in(server)) for _ in range(4)]
        with pytest.raises(psycopg.OperationalError, match=r"(?s)too many clients.*limits\.connections"):
            server.connect()
        first.send(query(ENDLESS))
        assert first.cancel_until_answered()[-2:] == ["E ERROR 57014", "Z I"]
        first.close()
        log_in(server).close()


def test_a_login_has_a_deadline(server):
    with Wire(server.endpoint) as wire:
        wire.send(b"\0\0")
        assert "limits.login_seconds" in last_words(wire)


def test_a_long_message_is_refused_before_it_is_read(server):
    with log_in(server) as wire:
        wire.send(b"Q" + struct.pack("!i", 2**31 - 1))
        assert last_words(wire).startswith("54000")
    with Wire(server.endpoint) as wire:
        wire.send(struct.pack("!i", 50_000))
        assert last_words(wire).startswith("54000")


def test_a_client_that_sent_a_long_message_hears_why(server):
    with server.connect() as db, pytest.raises(psycopg.Error, match=r"limits\.message_size"):
        db.execute("SELECT %s", ["x" * 20_000_000])


def test_long_sql_is_refused_and_the_session_goes_on(server):
    with server.connect() as db:
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=r"limits\.statement_size"):
            db.execute("SELECT " + "1, " * 5000)
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=r"limits\.statement_tokens"):
            db.execute("SELECT " + "1," * 2000)
        assert db.execute(f"SELECT length('{'1,' * 4000}')").fetchone() == (8000,)
        assert db.execute("SELECT length(%s)", ["x" * 50_000]).fetchone() == (50_000,)


def test_only_a_transaction_that_has_written_may_not_idle(server):
    with log_in(server) as reader, log_in(server) as writer:
        reader.ask(query("CREATE TABLE idle AS SELECT 1 AS n"))
        reader.ask(query("BEGIN; FROM idle"))
        writer.ask(query("BEGIN; DELETE FROM idle"))
        assert last_words(writer).startswith("25P03")
        assert reader.ask(query("DELETE FROM idle; COMMIT")) == ["C DELETE 1", "C COMMIT", "Z I"]


@pytest.mark.parametrize(
    ("sql", "state"),
    [("BEGIN; SET idle_in_transaction_session_timeout = 50", "25P03"), ("SET idle_session_timeout = 50", "57P05")],
)
def test_a_session_may_limit_its_own_idling(database, sql, state):
    with Wire.logged_in(database) as wire:
        wire.ask(query(sql))
        assert last_words(wire).startswith(state)


def test_a_client_that_stops_reading_is_dropped(server):
    with log_in(server) as wire, server.connect() as observer:
        wire.send(query(ENDLESS_ROWS))
        wait_until(lambda: state_of(observer, wire.pid) is None)


@pytest.mark.parametrize("sql", ["", ENDLESS, ENDLESS_ROWS, "COPY t FROM STDIN"])
def test_a_client_that_disconnects_frees_its_query_and_its_locks(database, db, sql):
    db.execute("CREATE TABLE t AS SELECT 1 AS n")
    with Wire.logged_in(database) as wire:
        wire.ask(query("BEGIN; DELETE FROM t"))
        wire.send(query(sql))
    wait_until(lambda: state_of(db, wire.pid) is None)
    assert db.execute("DELETE FROM t").rowcount == 1


def test_unread_rows_are_buffered_up_to_the_limit(server):
    with log_in(server) as wire:
        assert wire.ask(query("BEGIN; DECLARE small CURSOR FOR FROM range(50_000); SELECT 1"))[-1] == "Z T"
        assert wire.ask(query(f"DECLARE big CURSOR FOR {ENDLESS_ROWS}; MOVE 50000 big"))[-2:] == ["C MOVE 50000", "Z T"]
        assert wire.ask(query("SELECT 1")) == ["E ERROR 54000", "Z E"]
        assert wire.ask(query("ROLLBACK; SELECT 1"))[-3:] == ["D 1", "C SELECT 1", "Z I"]


def test_prepared_statements_are_counted(server):
    with log_in(server) as wire:
        replies = wire.ask(*(parse("SELECT 1", f"s{number}") for number in range(25)), SYNC)
        assert replies == ["1"] * 20 + ["E ERROR 54000", "Z I"]
        assert wire.ask(query("DEALLOCATE s0; PREPARE a AS SELECT 1"))[-2:] == ["C PREPARE", "Z I"]
        assert wire.ask(query("PREPARE b AS SELECT 1")) == ["E ERROR 54000", "Z I"]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT " + "(" * 20_000 + "1" + ")" * 20_000,
        "SELECT " + "1 + " * 20_000 + "1",
        "SELECT * FROM " + "(SELECT * FROM " * 3000 + "pg_class" + ")" * 3000,
        "SELECT " + "[" * 5000 + "]" * 5000,
    ],
    ids=["brackets", "operators", "catalog subqueries", "lists"],
)
def test_deep_nesting_is_refused(db, sql):
    with pytest.raises(psycopg.errors.StatementTooComplex):
        db.execute(sql)
    assert db.execute("SELECT 1").fetchone() == (1,)
