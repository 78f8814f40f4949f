"""Files that arrive, change, move and go, and the statements about their source."""

import os
import threading
from types import SimpleNamespace

from millpond_engine.sources.feeds.files import folders, loader
from tests.files.helpers import COLUMNS, Inbox, file_states, loaded
from tests.support.checks import fails, first_column, notices, one, refresh, rows
from tests.support.rig import Rig
from tests.support.waiting import wait_until

HEADER = "shop,amount\n"
TOTALS = "CREATE MATERIALIZED VIEW totals REFRESH POLICY INCREMENTAL AS SELECT shop, sum(amount) FROM orders GROUP BY 1"


def test_a_file_is_loaded_once_replaces_its_own_rows_and_leaves_them_when_archived(db, inbox):
    inbox.create()
    db.execute(TOTALS)
    assert first_column(db, "DESCRIBE orders") == ["shop", "amount", "_file"]
    assert inbox.land({"a.csv": HEADER + "x,1\nx,1\n", "b.csv": HEADER + "y,2\n"}) == {"a.csv": 2, "b.csv": 1}
    assert inbox.land({}) == {"a.csv": 2, "b.csv": 1}
    assert loaded(db, "shop, _file") == [("x", str(inbox / "a.csv"))] * 2 + [("y", str(inbox / "b.csv"))]
    assert refresh(db, "totals") == "incremental"

    (inbox / "b.csv").rename(inbox / "b.archived")
    assert inbox.land({"a.csv": HEADER + "x,5\n"}) == {"a.csv": 1, "b.csv": 1}
    assert loaded(db) == [("x", 5), ("y", 2)]
    assert refresh(db, "totals") == "incremental"

    (inbox / "b.archived").rename(inbox / "b.csv")
    db.execute("REFRESH SOURCE orders")
    (inbox / "b.csv").unlink()
    db.execute("REFRESH SOURCE orders FULL")
    assert loaded(db) == [("x", 5), ("y", 2)]
    assert rows(db, "FROM pipeline_sources() WHERE name = 'orders'") == [
        ("orders", "orders", "following", 2, 0, None, None, "files", "orders")
    ]
    assert rows(db, "FROM pipeline_lineage() WHERE view_name = 'totals'") == [("orders", "source", "totals")]


def test_a_delivery_under_the_name_of_an_archived_file_adds_its_rows(db, inbox):
    inbox.put({"o.csv": HEADER + "mon,1\n"})
    inbox.create()
    db.execute(TOTALS)
    (inbox / "o.csv").unlink()
    assert inbox.land({}) == {"o.csv": 1}
    assert "oops" in inbox.land({"o.csv": HEADER + "tue,oops\n"})["o.csv"]
    assert inbox.land({"o.csv": HEADER + "tue,0\n"}) == {"o.csv": 1, "o.csv#1": 1}
    (inbox / "o.csv").rename(inbox / "o.csv.bak")
    assert inbox.land({"o.csv": HEADER + "tue,2\n"}) == {"o.csv": 1, "o.csv#1": 1}

    # No look comes between archiving one and landing the next.
    db.execute("ALTER SOURCE orders PAUSE")
    (archive := inbox.folder.with_name("archive")).mkdir()
    (inbox / "o.csv").rename(archive / "tue.csv")
    inbox.land({"o.csv": HEADER + "wed,3\n"})
    (inbox / "o.csv").unlink()
    inbox.land({})
    inbox.land({"o.csv": HEADER + "wed,3\n"})
    assert loaded(db, "amount, parse_filename(_file)") == [(1, "o.csv#1"), (2, "o.csv#2"), (3, "o.csv")]
    assert refresh(db, "totals") == "incremental"
    assert sorted(rows(db, "FROM totals")) == [("mon", 1), ("tue", 2), ("wed", 3)]


def test_a_source_that_appends_keeps_the_rows_of_a_file_that_changes(db, inbox):
    inbox.create(options="ON_CHANGE 'append'")
    for amount in (1, 20, 20):
        inbox.land({"o.csv": HEADER + f"x,{amount}\n"})
    db.execute("REFRESH SOURCE orders FULL")
    assert loaded(db) == [("x", 1), ("x", 20)]
    db.execute("ALTER SOURCE orders PAUSE")
    (inbox / "o.csv").rename(inbox / "p.csv")
    assert inbox.land({"o.csv": HEADER + "x,3\n"}) == {"o.csv": 1, "o.csv#1": 1, "p.csv": 1}


def test_a_source_can_be_made_to_append(db, inbox):
    inbox.put({"o.csv": HEADER + "a,1\n"})
    inbox.create()
    db.execute(TOTALS)
    assert inbox.land({"o.csv": HEADER + "a,1\nb,2\nc,3\n"}) == {"o.csv": 3}
    assert inbox.land({"o.csv": HEADER + "a,1\nb,2\nc,30\n"}) == {"o.csv": 3}
    assert loaded(db) == [("a", 1), ("b", 2), ("c", 30)]
    db.execute("ALTER SOURCE orders SET (ON_CHANGE 'append')")
    assert inbox.land({"o.csv": HEADER + "a,1\nd,4\n"}) == {"o.csv": 2, "o.csv#1": 3}
    assert inbox.land({"o.csv": HEADER + "a,1\nd,4\ne,5\n"}) == {"o.csv": 3, "o.csv#1": 3}
    assert refresh(db, "totals") == "incremental"


def test_altering_keeps_the_rows_of_archived_files(db, inbox):
    inbox.put({"a.csv": HEADER + "x,1\n", "b.txt": "shop,amount,note\ny,-,new\n"})
    inbox.create()
    (inbox / "a.csv").unlink()
    db.execute(TOTALS)
    files = f"FROM FILES '{inbox}/*' FORMAT CSV WITH (NULL '-', QUIET_SECONDS 0)"
    for change, state in {
        f"(shop text, amount bigint) {files}": "0A000",
        f"(shop text, amount int, note text NOT NULL) {files}": "0A000",
        files: "0A000",
        f"{COLUMNS} FROM FILES '{inbox}/../../*.csv'": "42501",
        "SET (MISSING_KEYS 'null')": "0A000",
        "SET (FORCE_NULL (nothing))": "42703",
    }.items():
        with fails(state):
            db.execute(f"ALTER SOURCE orders {change}")
    db.execute(f"ALTER SOURCE orders (shop text, amount int, note varchar(3)) {files}")
    assert loaded(db, "shop, amount, note") == [("x", 1, None), ("y", None, "new")]
    assert refresh(db, "totals") == "incremental"
    db.execute("DROP SOURCE orders CASCADE")


def test_half_a_row_waits_where_open_files_cannot_be_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "sys", SimpleNamespace(platform="darwin"))
    with Rig(tmp_path) as rig:
        (file := tmp_path / "data/a.csv").write_text(HEADER + "x,12")
        rig.sql(f"CREATE SOURCE orders {COLUMNS} FROM FILES '{tmp_path}/data/*.csv' WITH (QUIET_SECONDS 0)")
        assert rig.sql("FROM orders") == []
        file.write_text(HEADER + "x,1250\n")
        rig.sql("REFRESH SOURCE orders")
        assert rig.sql("SELECT amount FROM orders") == [(1250,)]


def test_declared_lengths_and_jsonb_hold(db, inbox):
    inbox.create("(shop varchar(3), doc jsonb)")
    states = inbox.land({"a.csv": 'shop,doc\nabc,"{""b"":1,""a"":1e1,""b"":2}"\n', "b.csv": "shop,doc\nabcd,1\n"})
    assert states["a.csv"] == 1 and "too long for type character varying(3)" in states["b.csv"]
    assert loaded(db, "shop, doc::text") == [("abc", '{"a": 10, "b": 2}')]
    assert db.execute("SELECT doc FROM orders").description[0].type_display == "jsonb"
    assert "jsonb" in rows(db, "SHOW CREATE SOURCE orders")[0][1]


def test_a_renamed_file_is_the_same_file(db, inbox):
    inbox.put({"now.csv": HEADER + "x,1\n"})
    inbox.create()
    db.execute(TOTALS)
    (inbox / "now.csv").rename(inbox / "old.csv")
    assert inbox.land({"now.csv": HEADER + "y,2\n"}) == {"now.csv": 1, "old.csv": 1}
    assert loaded(db, "shop, parse_filename(_file)") == [("x", "old.csv"), ("y", "now.csv")]
    (inbox / "now.csv").rename(inbox / "old.csv")
    assert inbox.land({}) == {"old.csv": 1}
    assert loaded(db) == [("y", 2)]
    refresh(db, "totals")

    # Another file with the inode, size and time of one that is gone.
    before = (inbox / "old.csv").stat()
    inbox.put({"old.csv": HEADER + "z,3\n"})
    os.utime(inbox / "old.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    (inbox / "old.csv").rename(inbox / os.fsdecode(b"m\xe4rz.csv"))
    assert inbox.land({}) == {"old.csv": 1, "m\\xe4rz.csv": 1}
    assert loaded(db) == [("y", 2), ("z", 3)]


def test_a_bad_file_is_set_aside_whole_while_the_others_go_on(db, inbox):
    inbox.create("(shop text NOT NULL, amount int)")
    heard = notices(db)
    files = {f"{n:02}.csv": HEADER + f"s,{n}\n" for n in range(12)}
    states = inbox.land(files | {"03.csv": HEADER + "s,1\ns,oops\n", "07.csv": HEADER + "s,1\n,2\n"})
    assert states.pop("03.csv") == 'invalid input syntax for type integer: "oops" (line 3, column amount: "oops")'
    assert "NOT NULL" in states.pop("07.csv")
    assert set(states.values()) == {1} and one(db, "SELECT sum(amount) FROM orders") == 66 - 10
    assert [each.split('"')[0] for each in heard] == ["WARNING: file "] * 2
    assert "rejected files: 2" in one(db, "SELECT error FROM pipeline_sources() WHERE name = 'orders'")

    (inbox / "07.csv").unlink()
    states = inbox.land({"03.csv": HEADER + "s,3\n", "01.csv": HEADER + "s,1.5\n"})
    assert states["03.csv"] == 1 and "07.csv" not in states and "1.5" in states["01.csv"]
    assert one(db, "SELECT sum(amount) FROM orders") == 66 - 7


def test_a_file_that_is_being_written_waits(db, inbox):
    inbox.create(pattern="*", format_="FORMAT CSV")
    heard = notices(db)
    inbox.put(dict.fromkeys((".hidden", "a.csv.part", "a.tmp", "~$a.csv"), HEADER + "t,1\n"))
    with (inbox / "a.csv").open("w") as file:
        print(HEADER + "x,1", file=file, flush=True)
        assert inbox.land({}) == {} and "still being written" in heard[0]
        print("x,2", file=file)
    assert inbox.land({}) == {"a.csv": 2}


def test_a_file_must_stay_unchanged_for_a_time(db, inbox):
    db.execute(f"CREATE SOURCE orders {COLUMNS} FROM FILES '{inbox.folder}' FORMAT CSV WITH (QUIET_SECONDS 3600)")
    assert inbox.land({"a.csv": HEADER + "x,1\n"}) == {}
    os.utime(inbox / "a.csv", (1e9, 1e9))
    assert inbox.land({}) == {"a.csv": 1}
    db.execute("ALTER SOURCE orders SET (QUIET_SECONDS 0)")
    others = dict.fromkeys(("B.CSV", "c.tsv", "notes.txt"), HEADER + "y,2\n")
    assert inbox.land(others) == {"a.csv": 1, "B.CSV": 1, "c.tsv": 1}


def test_a_file_that_changes_while_it_is_read_is_never_mixed(db, inbox):
    """The writer is not open for long, so only the stamp can tell."""
    line, done = "x,{}\n", threading.Event()
    inbox.put({"a.csv": HEADER + line.format(0) * 20_000})
    inbox.create()

    def rewrite():
        for version in range(1, 10):
            with (inbox / "a.csv").open("r+") as file:
                file.write(HEADER + line.format(version) * 20_000)
            done.wait(0.025)
        done.set()

    threading.Thread(target=rewrite).start()
    while not done.is_set():
        db.execute("REFRESH SOURCE orders")
        assert rows(db, "SELECT count(*), count(DISTINCT amount) FROM orders") == [(20_000, 1)]
    assert inbox.land({}) == {"a.csv": 20_000} and loaded(db, "DISTINCT amount") == [(9,)]


def test_the_statements(db, inbox):
    db.execute("CREATE SCHEMA raw")
    columns = '("Shop" text NOT NULL, price numeric)'
    db.execute(f"CREATE SOURCE raw.orders {columns} FROM FILES '{inbox}/*.csv' WITH (NULL '-', FORCE_NULL (price))")
    [(name, shown)] = rows(db, "SHOW CREATE SOURCE raw.orders")
    db.execute("CREATE MATERIALIZED VIEW v AS FROM raw.orders")
    db.execute("CREATE SOURCE IF NOT EXISTS raw.orders (a int) FROM FILES 'nowhere/*.csv'")
    db.execute("ALTER SOURCE raw.orders PAUSE")
    assert rows(db, "SELECT state FROM pipeline_sources() WHERE name = %s", name) == [("paused",)]
    db.execute("ALTER SOURCE raw.orders RESUME")
    for statement, state in {
        "INSERT INTO raw.orders VALUES ('a', 1, 'f')": "42809",
        "TRUNCATE raw.orders": "42809",
        "DROP TABLE raw.orders": "42809",
        "ALTER TABLE raw.orders RENAME TO other": "42809",
        "CREATE OR REPLACE TABLE raw.orders AS SELECT 1": "42809",
        "ALTER SOURCE raw.orders ADD TABLES (public.t)": "42809",
        "DROP SCHEMA raw CASCADE": "2BP01",
        "DROP SOURCE raw.orders": "2BP01",
        "REFRESH SOURCE orders": "42704",
        shown: "42710",
        f"CREATE SOURCE v (a int) FROM FILES '{inbox}/*.csv'": "42P07",
        f"CREATE SOURCE nowhere.s (a int) FROM FILES '{inbox}/*.csv'": "3F000",
        f"CREATE SOURCE s FROM FILES '{inbox}/*.csv'": "58P01",
        f"CREATE SOURCE s (a int) FROM FILES '{inbox}/*'": "22023",
        f"CREATE SOURCE s (a nothing) FROM FILES '{inbox}/*.csv'": "42704",
        f"CREATE SOURCE s (a) FROM FILES '{inbox}/*.csv'": "42601",
        f"CREATE SOURCE s (a int PRIMARY KEY) FROM FILES '{inbox}/*.csv'": "42601",
        f"CREATE SOURCE s (a int AS (1), b int) FROM FILES '{inbox}/*.csv'": "42601",
        f"CREATE SOURCE s (a_b int, ab int) FROM FILES '{inbox}/*.csv'": "42701",
        f"CREATE SOURCE s (_file text) FROM FILES '{inbox}/*.csv'": "42701",
        f"CREATE SOURCE s (a int) FROM FILES '{inbox}/*.csv' WITH (nonsense 1)": "42601",
        f"CREATE SOURCE s (a int) FROM FILES '{inbox}/*.json' WITH (DELIMITER ';')": "0A000",
        f"CREATE SOURCE s (a int) FROM FILES '{inbox}/*.csv' WITH (QUIET_SECONDS 'soon')": "22023",
        f"CREATE SOURCE s (a int) FROM FILES '{inbox}/*.csv' WITH (ON_CHANGE 'keep')": "22023",
        f"CREATE SOURCE s (a int) FROM FILES '{inbox}/../../*.csv'": "42501",
        f"CREATE SOURCE s (a int) FROM FILES '{inbox}/*/../../../*.csv'": "42501",
        "CREATE SOURCE s (a int) FROM FILES 's3://not-allowed/*.csv'": "42501",
    }.items():
        with fails(state):
            db.execute(statement)
    db.execute("DROP SOURCE raw.orders CASCADE")
    db.execute("DROP SOURCE IF EXISTS raw.orders")
    assert rows(db, "SELECT table_name FROM information_schema.tables WHERE table_name IN ('orders', 's', 'v')") == []
    db.execute(shown)
    assert rows(db, "SHOW CREATE SOURCE raw.orders") == [(name, shown)]


def test_a_link_out_of_the_allowed_folders_is_rejected(inbox, tmp_path):
    (tmp_path / "private.csv").write_text(HEADER + "x,1\n")
    (inbox / "link.csv").symlink_to(tmp_path / "private.csv")
    inbox.create()
    assert "outside the data folder" in inbox.land({})["link.csv"]


def test_polls_take_turns_at_checking_many_files_for_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_MOST_CHECKED", 3)
    with Rig(tmp_path, file_poll_seconds=0.01) as rig:
        files = [tmp_path / f"data/{number}.csv" for number in range(10)]
        for file in files:
            file.write_text(HEADER + "x,1\n")
        rig.sql(f"CREATE SOURCE orders {COLUMNS} FROM FILES '{tmp_path}/data/*.csv' WITH (QUIET_SECONDS 0)")
        for file in files:
            file.write_text(HEADER + "x,1\nx,19\n")
        wait_until(lambda: rig.sql("SELECT sum(amount) FROM orders") == [(200,)])


def test_polling_loads_each_file_exactly_once_through_kills(start_server):
    server = start_server(config="[pipeline]\nfile_poll_seconds = 0.02")
    with server.connect() as db:
        inbox = Inbox(db, server.data / "in")
        inbox.create()
        db.execute(TOTALS.replace("REFRESH", "TRIGGER ON UPDATE REFRESH"))
    done, versions = threading.Event(), {}

    def produce():
        for number in range(10**6):
            name = f"{number * 7 % 40}.csv"
            inbox.put({"next.tmp": HEADER + f"{name},{number}\n" * 500})
            (inbox / "next.tmp").rename(inbox / name)
            versions[name] = number
            if done.wait(0.01 + number / 10_000):  # On a slow machine, the files could always change while loading.
                return

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        for _ in range(2):
            with server.connect() as db:
                seen = one(db, "SELECT coalesce(max(amount), 0) FROM orders")
                wait_until(lambda db=db, seen=seen: one(db, "SELECT coalesce(max(amount), 0) FROM orders") > seen + 10)
            server.kill()
            server.start()
            with server.connect() as db:
                per_file = "SELECT DISTINCT count(*), count(DISTINCT amount) FROM orders GROUP BY _file"
                assert rows(db, per_file) == [(500, 1)]
    finally:
        done.set()
        producer.join()
    with server.connect() as db:
        expected = sorted((name, number * 500) for name, number in versions.items())
        wait_until(lambda: sorted(rows(db, "FROM totals")) == expected)
        assert file_states(db) == dict.fromkeys(versions, 500)
