"""Users across SIGHUP, and grants across a restart."""

import signal
from base64 import b64encode
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psycopg
import pytest
from click.testing import CliRunner

from millpond_proxy.cli import main
from tests.support.checks import fails, one
from tests.support.users import PASSWORD, log_in, users_section
from tests.support.waiting import wait_until


def reload(server, config):
    answers = server.log.count("reloaded")
    (server.folder / "millpond.toml").write_text(config)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.log.count("reloaded") > answers)


def http_status(url, user, password=PASSWORD):
    request = Request(url, headers={"Authorization": f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"})
    try:
        with urlopen(request) as response:
            return response.status
    except HTTPError as error:
        error.close()
        return error.code


def test_users_reload_and_grants_are_kept(start_server):
    restricted = CliRunner().invoke(main, ["password", "--restricted", "ann"], input=f"{PASSWORD}\n" * 2).stdout
    first = users_section({"owner": "read_write", "etl": "read_write", "gone": "restricted"}) + restricted
    server = start_server("--http-port", 0, config=first)
    page = server.process.stdout.readline().split()[-1]
    owner, etl, gone, ann = (log_in(server, user) for user in ("owner", "etl", "gone", "ann"))
    owner.execute(
        """CREATE TABLE "Tä.b" AS SELECT 1 AS n; CREATE TABLE u (n INT); GRANT SELECT ON "Tä.b" TO ann, gone"""
    )
    owner.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO ann")
    assert {http_status(page + path, "ann") for path in ("", "metrics", "api/overview", "api/view?name=v")} == {403}
    assert http_status(page + "metrics", "etl") == 200

    for faulty in ("[users", "", first + "unknown_key = 1"):
        reload(server, faulty)
    assert server.log.count("the users were not reloaded") == 3
    assert one(etl, "SELECT 1") == one(gone, 'FROM "Tä.b"') == 1

    second = users_section({"owner": "read_write", "etl": "restricted", "new": "read_only"})
    reload(server, "sql_dialect = 'postgres'\n" + second + users_section({"ann": "restricted"}, "another"))
    assert "take effect at the next start: sql_dialect" in server.log
    for ended in (etl, gone):
        with pytest.raises(psycopg.OperationalError):
            ended.execute("SELECT 1")
    for user in ("gone", "ann"):
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            log_in(server, user)
    assert one(ann, 'FROM "Tä.b"') == 1
    assert [http_status(page + "metrics", user) for user in ("new", "etl", "gone")] == [200, 403, 401]
    with log_in(server, "etl") as etl, fails("42501"):
        etl.execute("FROM u")
    assert 'GRANT SELECT ON "millpond"."public"."Tä.b" TO "gone";' in server.log
    kept = second + users_section({"ann": "restricted"}, "another")
    reload(server, kept + users_section({"gone": "restricted"}))
    with log_in(server, "gone") as namesake, fails("42501"):
        namesake.execute('FROM "Tä.b"')
    owner.execute("GRANT SELECT ON u TO new, gone")
    for db in (owner, ann, etl, gone):
        db.close()

    server.kill()
    (server.folder / "millpond.toml").write_text(kept)
    with log_in(server.start(), "owner") as owner, log_in(server, "ann", password="another") as ann:
        owner.execute("CREATE TABLE later AS SELECT 2 AS n")
        assert one(ann, 'SELECT a.n + b.n FROM "Tä.b" a, later b') == 3
        with fails("42501"):
            ann.execute("FROM u")
        assert "gone" not in one(owner, "SELECT relacl::text FROM pg_class WHERE relname = 'u'")
