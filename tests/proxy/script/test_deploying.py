"""`millpond plan` and `millpond apply`, against running servers."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pexpect
import pytest
from click.testing import CliRunner

from millpond_proxy.cli import main
from millpond_proxy.passwords import Verifier
from tests.sources.helpers import application_database, config_for, logical_postgres
from tests.support.checks import assert_equals_its_query, first_column, one, rows, view_info
from tests.support.server import MILLPOND
from tests.support.waiting import wait_until

FILES = {
    "a/best.sql": "CREATE MATERIALIZED VIEW best REFRESH POLICY INCREMENTAL STRICT AS SELECT max(kg) AS kg FROM heavy",
    "heavy.sql": "CREATE VIEW heavy AS FROM totals WHERE is_heavy(kg);\nCREATE MACRO is_heavy(kg) AS kg > 10;",
    "totals.sql": "-- Sums\nCREATE MATERIALIZED VIEW totals AS\nSELECT farm, sum(kg) AS kg\nFROM sacks GROUP BY farm;",
    "z.sql": "CREATE TABLE IF NOT EXISTS sacks (farm VARCHAR, kg INTEGER)",
    ".hidden/old.sql": "nonsense",
    "README.md": "nonsense",
}
STATE = (
    "SELECT * EXCLUDE (comment) FROM pipeline_status() JOIN (SELECT name, is_active FROM pipeline_views()) USING (name)"
)


class Folder:
    """Files of SQL, and the commands on them, run in this process."""

    def __init__(self, path, url):
        self.path, self.url = path, url

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def edit(self, name, old, new):
        self.write({name: (self.path / name).read_text().replace(old, new)})

    def arguments(self, verb, *options):
        return [verb, str(self.path), "--url", self.url, *options]

    def run(self, verb, *options, status=0):
        result = CliRunner().invoke(main, self.arguments(verb, *options), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return (result.stderr if status == 1 else result.stdout).replace(f"{self.path}/", "")

    def changes(self, verb, *options):
        report = json.loads(self.run(verb, "--json", *options, status=2 * (verb == "plan")))
        return [(each["action"], each["name"], each["rebuilds"], each["dependents"]) for each in report["changes"]]

    def refusal(self, *options):
        planned, applied = (self.run(verb, *options, status=1) for verb in ("plan", "apply"))
        assert planned == applied
        return planned


@pytest.fixture
def folder(tmp_path, database):
    return Folder(tmp_path / "pipeline", database.url())


@pytest.fixture
def applied(folder, db):
    folder.write(FILES)
    folder.run("apply")
    db.execute("INSERT INTO sacks VALUES ('hill', 40), ('dale', 5); REFRESH MATERIALIZED VIEW best WITH UPSTREAM")
    return folder


def test_a_folder_is_planned_applied_and_changed(folder, db):
    folder.write(FILES)
    added = [name for _, name, *_ in folder.changes("plan")]
    assert [name for name in added if name != "is_heavy"] == ["sacks", "totals", "heavy", "best"]
    assert one(db, "SELECT count(*) FROM duckdb_tables() WHERE database_name = current_database()") == 0
    assert folder.run("apply").endswith("Applied: 5 added, 0 changed, 0 removed, 0 unchanged.\n")
    folder.edit("totals.sql", "\nFROM", " /* all of them */\r\n  FROM")
    assert folder.run("plan") == folder.run("apply") == "No changes: 5 unchanged.\n"

    db.execute("INSERT INTO sacks VALUES ('hill', 40); REFRESH MATERIALIZED VIEW totals")
    assert view_info(db, "totals", "last_method") == "incremental"
    db.execute("CREATE MATERIALIZED VIEW by_hand AS FROM totals; CREATE MATERIALIZED VIEW last AS FROM by_hand")
    folder.edit("totals.sql", "sum(kg) AS kg", "sum(kg) AS kg, count(*) AS sacks")
    assert folder.run("plan", status=2).splitlines() == [
        "~ change materialized view totals  (totals.sql:2)",
        "    @@ -1,3 +1,3 @@",
        "     CREATE MATERIALIZED VIEW totals AS",
        "    -SELECT farm, sum(kg) AS kg /* all of them */",
        "    +SELECT farm, sum(kg) AS kg, count(*) AS sacks /* all of them */",
        "       FROM sacks GROUP BY farm",
        "    rebuilds: totals, best, by_hand, last",
        "",
        "Plan: 0 to add, 1 to change, 0 to remove, 4 unchanged.",
    ]
    assert rows(db, "FROM last") == [("hill", 40)]
    folder.run("apply")
    assert rows(db, "FROM last, best") == [("hill", 40, 1, 40)]

    folder.edit("heavy.sql", "> 10", "> 50")
    folder.edit("totals.sql", "totals AS", "totals SCHEDULE EVERY 1 DAY AS")
    assert sorted(folder.changes("apply")) == [("change", "is_heavy", False, ["best"]), ("change", "totals", False, [])]
    assert (rows(db, "FROM best"), view_info(db, "totals", "schedule")) == ([(None,)], "EVERY 1 DAY")
    db.execute("ALTER MATERIALIZED VIEW totals AS SELECT 'x' AS farm, 99 AS kg")
    assert [name for _, name, *_ in folder.changes("apply")] == ["totals"]
    assert first_column(db, "SELECT DISTINCT state FROM pipeline_views() WHERE name NOT LIKE '%.%'") == ["fresh"]
    db.execute("INSERT INTO sacks VALUES ('hill', 40); REFRESH MATERIALIZED VIEW totals CASCADE")
    for view in ("totals", "best", "by_hand", "last"):
        assert_equals_its_query(db, view)
        assert view_info(db, view, "last_method") == "incremental"


def test_mistakes_are_refused_with_their_place(applied, db):
    before = rows(db, STATE)
    mistakes = {
        "CREATE MATERIALIZED VIEW n AS\nSELECT 1,\n  nope FROM totals": "new.sql:4: ERROR 42703",
        "CREATE MATERIALIZED VIEW n AS\nSELECT 1\nFROM FROM": "new.sql:4: ERROR 42601",
        "CREATE MATERIALIZED VIEW n\nSCHEDULE NEVER AS SELECT 1": "new.sql:3: ERROR 42601",
        "CREATE VIEW n AS\nFROM missing": "new.sql:3: ERROR 42P01",
        "CREATE MATERIALIZED VIEW n AS FROM :source": "--var",
        "CREATE MATERIALIZED VIEW TOTALS AS SELECT 1": "is also defined at new.sql:2",
        "CREATE MATERIALIZED VIEW m AS FROM n; CREATE MATERIALIZED VIEW n AS FROM m": "new.sql:2: ERROR 42P17",
        "CREATE MATERIALIZED VIEW millpond.public.n AS SELECT 1": "new.sql:2: ERROR 25001",
        "DELETE FROM sacks": "new.sql:2: ERROR 0A000: DELETE cannot",
        "CREATE TABLE n (a INTEGER)": "new.sql:2: ERROR 0A000",
        "SET nonsense = 1": "new.sql:2: ERROR 42704",
    }
    for text, expected in mistakes.items():
        applied.write({"new.sql": f"\n{text}"})
        assert expected in applied.refusal()
    applied.write(
        {"new.sql": "CREATE MATERIALIZED VIEW n CONSTRAINT c EXPECT (kg < 0) ON VIOLATION FAIL UPDATE AS FROM best"}
    )
    applied.edit("totals.sql", "sum(kg)", "sum(kg) + 1")
    assert applied.run("apply", status=1).startswith("new.sql:1: ERROR 23514: building 'n' failed")
    applied.write({"new.sql": ""})
    db.execute("CREATE MATERIALIZED VIEW by_hand AS SELECT farm FROM totals")
    applied.edit("totals.sql", "SELECT farm,", "SELECT farm AS place,")
    assert applied.refusal().startswith("totals.sql:2: ERROR 2BP01: the change to 'totals' would break 'by_hand'")
    db.execute("DROP MATERIALIZED VIEW by_hand")
    applied.edit("totals.sql", "AS kg", "AS weight")
    assert "would break 'heavy'" in applied.refusal()
    assert (rows(db, STATE), rows(db, "FROM best")) == (before, [(40,)])
    assert applied.run("plan", "--no-such-option", status=1)
    applied.url = "postgresql://me:secret@[::1"
    assert "secret" not in applied.refusal()


def test_only_prune_removes_and_only_its_own(applied, db):
    db.execute("CREATE MATERIALIZED VIEW by_hand AS FROM best")
    applied.write({"a/best.sql": "", "heavy.sql": ""})
    assert "materialized view best is no longer in the files" in applied.run("apply")
    assert applied.run("plan", "--prune", "--name", "another") == "No changes: 2 unchanged.\n"
    assert "would break 'by_hand'" in applied.refusal("--prune")
    db.execute("DROP MATERIALIZED VIEW by_hand; CREATE OR REPLACE VIEW heavy AS SELECT 'by hand' AS kg")
    assert sorted(change[:2] for change in applied.changes("apply", "--prune")) == [
        ("remove", "best"),
        ("remove", "is_heavy"),
    ]
    applied.write({"z.sql": "", "totals.sql": ""})
    assert applied.changes("apply", "--prune") == [("remove", "totals", False, [])]
    assert rows(db, "SELECT (FROM heavy), count(*) FROM sacks") == [("by hand", 2)]


def test_a_dependency_is_reversed_and_a_view_changes_its_kind_under_a_subscriber(folder, db):
    db.execute("CREATE TABLE t AS FROM (VALUES (1), (2), (3)) v(n)")
    folder.write({"all.sql": "CREATE MATERIALIZED VIEW a AS FROM t; CREATE MATERIALIZED VIEW b AS FROM a"})
    folder.run("apply")
    db.execute("DECLARE c CURSOR WITH HOLD FOR SUBSCRIBE a WITH (SNAPSHOT false)")
    folder.write({"all.sql": "CREATE MATERIALIZED VIEW a AS FROM b; CREATE MATERIALIZED VIEW b AS FROM t WHERE n > 1"})
    folder.run("plan", status=2)
    folder.run("apply")
    folder.write({"all.sql": "CREATE MATERIALIZED VIEW a AS FROM b; CREATE VIEW b AS FROM t WHERE n > 2"})
    assert "all.sql:1: ERROR 42809" in folder.refusal()
    folder.run("apply", "--prune")
    assert [row[1:] for row in rows(db, "FETCH ALL c")] == [(-1, 1), (-1, 2)]
    assert (rows(db, "FROM a"), view_info(db, "a", "state")) == ([(3,)], "fresh")


def test_one_folder_serves_dev_and_prod_in_either_dialect(folder, db):
    db.execute("CREATE TABLE t AS SELECT 7 AS n")
    text = """
        CREATE MATERIALIZED VIEW half AS SELECT n / 2 AS n, :'env' AS :"env", ':env' AS text FROM base;
        CREATE MATERIALIZED VIEW base AS SELECT n::INTEGER AS n FROM t WHERE n>:least;
        CREATE SCHEMA :env; SET search_path = :env, public; SET sql_dialect = postgres
    """
    folder.write({"all.sql": text})
    for env, least in (("dev", 0), ("prod", 9)):
        options = "--prune", "--var", f"env={env}", "--var", f"least={least}"
        assert len(folder.changes("plan", *options)) == len(folder.changes("apply", *options)) == 3
        assert folder.run("plan", *options) == "No changes: 3 unchanged.\n"
    assert (rows(db, "SELECT n, dev, text FROM dev.half"), rows(db, "FROM prod.half")) == ([(3, "dev", ":env")], [])
    folder.edit("all.sql", "n::INTEGER", "n::DOUBLE PRECISION")
    folder.run("apply", "--name", "dev", "--var", "env=dev", "--var", "least=0")
    assert one(db, "SELECT n FROM dev.half") == 3.5


def test_the_recipe_in_the_manual(folder, db):
    page = (Path(__file__).parents[3] / "docs/guides/recipes.md").read_text()
    [sql], [commands] = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("psql", "sh"))
    db.execute("CREATE TABLE purchase AS SELECT 'quay' AS shop, 4 AS amount, DATE '2020-01-01' AS paid_at")
    folder.write({"takings.sql": sql})
    for command in commands.splitlines():
        folder.run("apply", *command.partition('"$URL"')[2].split())
    assert rows(db, "FROM dev.best_shop, prod.best_shop") == [(None, "quay")]


def test_a_pivot_over_a_new_view_and_batches_of_partitions(folder, db):
    db.execute("CREATE TABLE t AS FROM (VALUES ('a', 1), ('b', 2)) v(k, n)")
    text = """
        CREATE MATERIALIZED VIEW picked AS SELECT b FROM wide;
        CREATE MATERIALIZED VIEW wide AS PIVOT base ON k USING sum(n);
        CREATE MATERIALIZED VIEW base AS SELECT k, n FROM t
    """
    folder.write({"all.sql": text})
    assert folder.run("plan", status=2).count("not checked yet") == 2
    folder.run("apply")
    folder.edit("all.sql", "k, n FROM", "k, n * 2 AS n FROM")
    folder.run("apply")
    folder.edit("all.sql", "FROM t", "FROM t WHERE k = 'a'")
    assert "would break 'picked'" in folder.run("apply", status=1)
    assert rows(db, "FROM picked") == [(4,)]

    clauses = """CONSTRAINT c EXPECT (k = 'a') ON VIOLATION FAIL UPDATE PROPERTIES ("partition_refresh_number" = "1")"""
    for check in ("k = 'a'", "k = 'b'"):
        folder.write({"all.sql": f"CREATE MATERIALIZED VIEW parts PARTITION BY k {clauses} AS FROM t"})
        folder.edit("all.sql", "k = 'a'", check)
        assert "ERROR 23514" in folder.run("apply", status=1)
        assert rows(db, "FROM pipeline_status() WHERE name = 'parts'") == []


def test_a_killed_apply_shows_progress_and_leaves_the_old_pipeline(applied, db):
    before = rows(db, STATE)
    applied.edit("totals.sql", "sum(kg)", "sum(kg) + 1")
    applied.write(
        {"slow.sql": "CREATE MATERIALIZED VIEW slow AS SELECT sleep_ms(kg::INTEGER * 5000)::TEXT AS s FROM best"}
    )
    with subprocess.Popen([*MILLPOND, *applied.arguments("apply")], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Refreshing 'slow' (3 of 3)" in line for line in process.stderr)
            db.execute("INSERT INTO sacks VALUES ('dale', 1)")
            assert rows(db, "FROM best") == [(40,)]
        finally:
            process.send_signal(signal.SIGKILL)
    wait_until(lambda: not rows(db, "FROM pg_stat_activity WHERE application_name = 'millpond apply'"))
    assert (rows(db, STATE), rows(db, "FROM best")) == (before, [(40,)])


def test_readers_see_one_pipeline_under_a_steady_writer(folder, database, db):
    db.execute("CREATE TABLE t AS SELECT 1 AS n")
    text = """
        CREATE MATERIALIZED VIEW a TRIGGER ON UPDATE AS SELECT :v AS v, count(*) AS n FROM t;
        CREATE MATERIALIZED VIEW b TRIGGER ON UPDATE AS SELECT v, :v AS w, n FROM a
    """
    folder.write({"all.sql": text})
    folder.run("apply", "--var", "v=0")
    with ThreadPoolExecutor() as pool:
        applies = pool.submit(lambda: [folder.run("apply", "--var", f"v={v}") for v in range(1, 6)])
        while not applies.done():
            db.execute("INSERT INTO t VALUES (1)")
            assert one(db, "SELECT a.v = b.v AND b.v = w FROM a, b")
        applies.result()
    wait_until(lambda: rows(db, "FROM b") == [(5, 5, one(db, "SELECT count(*) FROM t"))])


def test_a_source_over_files(folder, db, shared_server, database):
    (shared_server.data / f"{database.dbname}.csv").write_text("n\n1\n2\n")
    source = f"CREATE SOURCE landed FROM FILES 'data/{database.dbname}*.csv'"
    setting = "CREATE SCHEMA dev; SET search_path = dev"
    folder.write({"1.sql": "CREATE MATERIALIZED VIEW v AS SELECT sum(m) FROM landed", "2.sql": f"{source}; {setting}"})
    assert "1.sql:1: ERROR 42703" in folder.run("apply", status=1)
    assert rows(db, "FROM pg_namespace WHERE nspname = 'dev'") == []
    folder.edit("1.sql", "(m)", "(n)")
    assert [name for _, name, *_ in folder.changes("apply")] == ["dev", "dev.landed", "dev.v"]
    assert (folder.run("plan"), one(db, "FROM dev.v")) == ("No changes: 3 unchanged.\n", 3)
    folder.edit("2.sql", "*.csv", "*.tsv")
    assert "*.tsv" in folder.run("apply") and "*.tsv" in rows(db, "SHOW CREATE SOURCE dev.landed")[0][1]
    folder.write({"2.sql": setting})
    assert "files that have gone" in folder.refusal("--prune")
    folder.write({"2.sql": f"{source}; {setting}"})
    folder.run("apply")
    folder.write({"2.sql": setting})
    assert "would break 'v'" in folder.refusal("--prune")
    folder.write({"1.sql": ""})
    folder.run("apply", "--prune")
    assert rows(db, "FROM pg_tables WHERE schemaname = 'dev'") == []


def test_sources_and_passwords(tmp_path, start_server, monkeypatch):
    with logical_postgres() as postgres:
        app = application_database(postgres)
        app.psql("CREATE TABLE a (n int PRIMARY KEY); CREATE TABLE b (n int PRIMARY KEY); INSERT INTO b VALUES (1)")
        verifier = Verifier.of_password("sluice").format()
        users = f'\n[users.tester]\nverifier = "{verifier}"\n[users.ci]\nverifier = "{verifier}"\nrole = "read_only"'
        server = start_server(config=config_for(app=app) + users)
        folder = Folder(tmp_path / "pipeline", server.endpoint.url())
        view = "CREATE MATERIALIZED VIEW v AS SELECT n FROM shop.a"
        folder.write({"1.sql": view, "2.sql": "CREATE SOURCE shop FROM app FOR TABLES (a)"})
        assert "no password supplied" in folder.refusal()
        terminal = pexpect.spawn(sys.executable, [*MILLPOND[1:], *folder.arguments("plan")], timeout=100)
        terminal.expect("Password: ")
        terminal.sendline("sluice")
        terminal.expect("not checked yet")
        monkeypatch.setenv("PGPASSWORD", "sluice")
        reader = Folder(folder.path, folder.url.replace("tester", "ci"))
        assert len(reader.changes("plan")) == 2 and "ERROR 42501" in reader.run("apply", status=1)

        folder.edit("1.sql", "SELECT n", "SELECT m")
        assert "1.sql:1: ERROR 42703" in folder.run("apply", status=1)
        assert app.psql("SELECT count(*) FROM pg_replication_slots") == "0"
        folder.write({"1.sql": view})
        folder.run("apply")
        folder.edit("2.sql", "(a)", "(b)")
        assert "would break 'v': it reads shop.a" in folder.refusal("--prune")
        folder.edit("1.sql", "shop.a", "shop.b")
        assert "table shop.a is no longer in the files" in folder.run("apply")
        folder.run("apply", "--prune")
        assert server.psql("SELECT table_name, n FROM pipeline_sources(), v") == "b|1"
        folder.edit("2.sql", "(b)", "(b (n))")
        assert "2.sql:1: ERROR 0A000" in folder.refusal()
        folder.write({"1.sql": "", "2.sql": ""})
        assert [change[:2] for change in folder.changes("apply", "--prune")] in (
            [("remove", "shop"), ("remove", "v")],
            [("remove", "v"), ("remove", "shop")],
        )
        assert app.psql("SELECT count(*) FROM pg_replication_slots") == "0"


def test_every_help_has_an_example():
    for words in [[], *([name] for name in main.commands)]:
        assert f"Examples:\n    {' '.join(['millpond', *words])}" in CliRunner().invoke(main, [*words, "--help"]).stdout
