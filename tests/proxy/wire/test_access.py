"""Passwords, TLS and the read-only role."""

import socket
import ssl
import struct

import psycopg
import pytest
from click.testing import CliRunner

from millpond_dialect.errors import SqlError
from millpond_proxy.accounts import Accounts
from millpond_proxy.cli import main
from millpond_proxy.config import Settings
from millpond_proxy.host.exposure import check_addresses, check_private_files
from millpond_proxy.passwords import Verifier
from millpond_proxy.wire.channel import Channel
from millpond_proxy.wire.login import Authenticator
from tests.support.protocol import CANCEL_REQUEST, SSL_REQUEST, Wire, message, packet, query, startup, text
from tests.support.server import ForkedServer

PASSWORD = "pässword with blanks"
USERS = {"ann": {"verifier": Verifier.of_password(PASSWORD).format()}}


def user_section(*arguments):
    return CliRunner().invoke(main, ["password", *arguments], input=f"{PASSWORD}\n" * 2).stdout


@pytest.fixture(scope="module")
def server(tmp_path_factory, tls):
    config = f"[tls]\ncertificate = '{tls['certificate']}'\nkey = '{tls['key']}'\n"
    config += user_section("ann") + user_section("--read-only", "bi tool")
    with ForkedServer(tmp_path_factory.mktemp("access"), config=config) as server:
        with server.connect(user="ann", password=PASSWORD) as owner:
            owner.execute("CREATE TABLE t AS SELECT 1 AS id; CREATE SEQUENCE s")
            owner.execute("CREATE MATERIALIZED VIEW v AS FROM t")
        yield server
    assert PASSWORD not in server.log + config
    assert "Traceback" not in server.log


@pytest.mark.parametrize(
    "options",
    [
        {"sslmode": "disable"},
        {"sslmode": "verify-full", "channel_binding": "disable"},
        {"sslmode": "verify-full", "channel_binding": "require"},
        {"sslmode": "verify-full", "sslnegotiation": "direct"},
    ],
    ids=str,
)
def test_the_right_password_gets_in(server, tls, options):
    with server.connect(
        user="ann", password=PASSWORD, host="localhost", sslrootcert=tls["certificate"], **options
    ) as db:
        assert db.pgconn.ssl_in_use == (options["sslmode"] != "disable")
        assert len(db.execute("FROM range(50_000)").fetchall()) == 50_000
        assert db.execute("SHOW session_authorization").fetchone() == ("ann",)


@pytest.mark.parametrize(("user", "password"), [("ann", "wrong"), ("nobody", PASSWORD)])
def test_a_wrong_user_and_a_wrong_password_fail_alike(server, user, password):
    with pytest.raises(psycopg.OperationalError, match=f'password authentication failed for user "{user}"'):
        server.connect(user=user, password=password)


def challenge(server, user):
    first = b"n,,n=,r=nonce"
    with Wire(server.endpoint) as wire:
        wire.ask(startup(user=user), until=b"R")
        wire.send(message(b"p", text("SCRAM-SHA-256") + struct.pack("!i", len(first)) + first))
        return wire.read()[1].split(b",")[1:]


def test_an_unknown_user_gets_a_steady_salt_like_a_real_one(server):
    known, unknown = challenge(server, "ann"), challenge(server, "nobody")
    assert unknown == challenge(server, "nobody") != challenge(server, "nobody else")
    assert (len(unknown[0]), unknown[1]) == (len(known[0]), known[1])


def test_no_query_runs_before_the_password(server):
    with Wire(server.endpoint) as wire:
        assert wire.ask(startup(user="ann"), query("DROP TABLE t")) == ["R", "E FATAL 08P01"]


def test_bytes_sent_ahead_of_the_handshake_are_dropped(server, tls):
    with Wire(server.endpoint) as wire:
        wire.send(packet(SSL_REQUEST), startup(version=9 << 16))
        assert wire.socket.recv(1) == b"S"
        context = ssl.create_default_context(cafile=tls["certificate"])
        with context.wrap_socket(wire.socket.dup(), server_hostname="localhost") as secure:
            secure.sendall(startup(user="ann"))
            assert b"SCRAM-SHA-256-PLUS" in secure.recv(100)


def test_a_cancel_request_ends_with_a_tls_shutdown(server, tls):
    with Wire(server.endpoint) as wire:
        wire.send(packet(SSL_REQUEST))
        assert wire.socket.recv(1) == b"S"
        context = ssl.create_default_context(cafile=tls["certificate"])
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        with context.wrap_socket(wire.socket.dup(), server_hostname="localhost", suppress_ragged_eofs=False) as secure:
            secure.sendall(packet(CANCEL_REQUEST, bytes(8)))
            assert secure.recv(1) == b""
    with server.connect(user="ann", password=PASSWORD, sslmode="require") as db:
        db.cancel_safe()
        assert db.execute("SELECT 1").fetchone() == (1,)


@pytest.fixture
def reader(server):
    with server.connect(user="bi tool", password=PASSWORD) as connection:
        yield connection


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING *) FROM gone",
        "EXPLAIN ANALYZE DELETE FROM t",
        "PREPARE p AS DELETE FROM t; EXECUTE p",
        "SELECT nextval('s')",
        "BEGIN; DECLARE c CURSOR FOR SELECT nextval('s'); FETCH c",
        "COPY t TO 'data/t.csv'",
        "COPY t FROM STDIN",
        "EXPORT DATABASE 'data/export'",
        "ATTACH 'data/new.duckdb'",
        "REFRESH MATERIALIZED VIEW v",
        "CHECK MATERIALIZED VIEW v",
        "CHECK ALL MATERIALIZED VIEWS",
        "FROM pipeline_fires()",
        "BEGIN READ WRITE",
        "BEGIN; SET TRANSACTION READ WRITE",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE",
        "SELECT set_config('default_transaction_read_only', 'off', false)",
        "RESET ALL; COMMIT; DELETE FROM t",
        "SET ROLE ann",
        "SET SESSION AUTHORIZATION ann",
    ],
)
def test_the_read_only_role_cannot_write(server, reader, sql):
    with pytest.raises(psycopg.Error) as raised:
        reader.execute(sql)
    assert raised.value.sqlstate in ("25006", "42501")
    reader.rollback()
    assert reader.execute("FROM t").fetchall() == [(1,)]
    assert list(server.data.iterdir()) == []


def test_the_read_only_role_reads_by_every_route(reader):
    reader.execute("DISCARD ALL")
    reader.execute("SET TIME ZONE 'Europe/Oslo'")
    assert reader.execute("SELECT count(*) FROM pg_matviews").fetchone() == (1,)
    with reader.transaction(), reader.cursor("named") as cursor:
        assert cursor.execute("FROM v").fetchall() == [(1,)]
    with reader.cursor().copy("COPY t TO STDOUT") as copy:
        assert list(copy.rows()) == [("1",)]


def test_other_machines_need_users_and_tls(tls):
    check_addresses(Settings(), ["127.0.0.1", "::1"])
    with pytest.raises(SqlError, match="no users"):
        check_addresses(Settings(tls=tls, allow_unencrypted=True), ["127.0.0.1", "0.0.0.0"])
    with pytest.raises(SqlError, match="TLS is not configured"):
        check_addresses(Settings(users=USERS), ["::"])
    check_addresses(Settings(users=USERS, tls=tls), ["::"])
    check_addresses(Settings(users=USERS, allow_unencrypted=True), ["::"])


def test_a_client_from_another_machine_must_use_the_tls_on_offer(tls):
    with socket.socket() as unconnected, pytest.raises(SqlError, match="requires TLS"):
        settings = Settings(users=USERS, tls=tls)
        Authenticator(settings, Accounts(settings.users)).authenticate(Channel(unconnected), "ann", "192.0.2.1")


def test_an_allowed_folder_may_not_hold_the_key(tls, tmp_path):
    (tmp_path / "link").symlink_to(tls["key"].parent)
    for folder in (tls["key"].parent, tls["key"].parent.parent, tmp_path / "link"):
        with pytest.raises(SqlError, match="holds the TLS key"):
            check_private_files(Settings(tls=tls, allow_paths=[str(folder)]), None)


@pytest.mark.parametrize(
    "credentials",
    [
        {"users": USERS},
        {"targets": {"pg": {"url": "postgresql://"}}},
        {"secrets": {"lake": {"type": "s3"}}},
        {"duckdb": {"http_proxy_password": "x"}},
        {"attach": {"a": {"path": "a.duckdb", "options": {"encryption_key": "x"}}}},
    ],
    ids=lambda credentials: next(iter(credentials)),
)
def test_an_allowed_folder_may_not_hold_a_configuration_with_credentials(tmp_path, credentials):
    check_private_files(Settings(data_folder=tmp_path), tmp_path / "c.toml")
    with pytest.raises(SqlError, match="credentials"):
        check_private_files(Settings(data_folder=tmp_path, **credentials), tmp_path / "c.toml")
