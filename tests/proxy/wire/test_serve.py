"""Starting and stopping the server, and what it refuses to start with."""

import signal
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from millpond_dialect.errors import SqlError
from millpond_proxy.config import Settings, load_settings
from tests.proxy.wire.queries import ENDLESS, is_running
from tests.support.server import Server, run_millpond
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[3]


def refusal(*arguments, cwd):
    done = run_millpond("serve", *arguments, cwd=cwd)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


def test_defaults_make_a_database_with_a_public_schema(shared_server):
    assert (shared_server.folder / "millpond.duckdb").exists()
    assert shared_server.data.is_dir()
    assert shared_server.psql("SELECT current_database(), current_schema(), 7 / 2") == "millpond|public|3.5"


def test_an_unknown_database_name_selects_the_served_one(shared_server):
    with shared_server.connect(dbname="whatever") as connection:
        assert connection.execute("SELECT current_database()").fetchone() == ("millpond",)


def test_listens_on_ipv6_loopback_too(shared_server):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        host = "::1"
    except OSError:
        host = "localhost"  # a machine without IPv6 must still be served
    with shared_server.connect(host=host) as connection:
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_taken_port_is_named_and_leaves_no_file(shared_server, tmp_path):
    assert f"port {shared_server.port}: Address already in use" in refusal("--port", shared_server.port, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_locked_database_is_named(shared_server):
    assert "'millpond.duckdb' is locked" in refusal("--port", 0, cwd=shared_server.folder)


def test_a_misspelt_key_stops_the_start(tmp_path):
    (tmp_path / "c.toml").write_text("[limits]\nconections = 3")
    message = refusal("--config", "c.toml", cwd=tmp_path)
    assert 'c.toml: unknown key "limits.conections" (did you mean "connections"?)' in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("port = ", "cannot read .*line 1|end of document"),
        ("port = 70000", "port: .* 65535"),
        ("[pipeline]\nmode = 'eager'", "pipeline.mode: .*'continuous'"),
        ("[users.ann]\nverifier = 'hunter2'", "users.ann.verifier: not a SCRAM-SHA-256 verifier"),
        ("[users.ann]\npassword = 'hunter2'", 'unknown key "users.ann.password"'),
        ("[tls]\ncertificate = 'none.crt'\nkey = 'none.key'", "tls.certificate: Path does not point to a file"),
    ],
)
def test_a_bad_value_is_named_but_not_shown(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(SqlError, match=message) as raised:
        load_settings(tmp_path / "c.toml")
    assert "hunter2" not in raised.value.message


def test_options_go_on_top_of_the_file(tmp_path):
    (tmp_path / "c.toml").write_text("port = 1\nhost = '::1'\nallow_paths = ['a']\nlimits.message_size = '1MiB'")
    settings = load_settings(tmp_path / "c.toml", ("b",), port=0, host=None)
    assert (settings.port, settings.host, settings.allow_paths) == (0, "::1", ("a", "b"))
    assert settings.limits.message_size == 1 << 20


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_session_and_keeps_what_was_committed(tmp_path, how):
    # Not a forked server, which would skip the interpreter's own exit.
    with Server(tmp_path) as server, server.connect() as idle, server.connect() as busy, ThreadPoolExecutor() as pool:
        idle.execute("CREATE TABLE t AS SELECT 'committed' AS state")
        idle.execute("BEGIN; INSERT INTO t VALUES ('open')")
        running = pool.submit(busy.execute, ENDLESS)
        wait_until(lambda: is_running(idle, busy))
        assert server.stop(how) == 0
        assert running.exception().sqlstate == "57P01"
        with pytest.raises(psycopg.OperationalError):
            idle.execute("COMMIT")
        assert "Traceback" not in server.log
        assert not (server.folder / "millpond.duckdb.wal").exists()
        assert server.start().psql("FROM t") == "committed"


def test_sql_touches_only_allowed_folders(start_server, tmp_path):
    for name in ("open", "closed"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.csv").write_text("n\n1\n")
    server = start_server(":memory:", "--allow-path", "open")
    assert server.psql("COPY (FROM 'open/a.csv') TO 'data/b.csv'; FROM 'data/b.csv'") == "COPY 1\n1"
    with server.connect() as connection, pytest.raises(psycopg.errors.InsufficientPrivilege, match="--allow-path"):
        connection.execute("FROM 'closed/a.csv'")


@pytest.mark.parametrize("example", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_are_valid(example):
    table = tomllib.loads(example.read_text())
    assert table.pop("tls", {"certificate": "", "key": ""}).keys() == {"certificate", "key"}
    assert Settings.model_validate(table).database.endswith(".duckdb")


def test_importing_the_server_opens_no_database():
    """A fork would not inherit that database's threads, and the tests fork their servers."""
    code = """if True:
        import duckdb, numpy, psutil, pyarrow
        before = psutil.Process().num_threads()
        import millpond_proxy.serving.service
        print(psutil.Process().num_threads() - before)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0\n"
