"""The page in Chromium and in Firefox. Its tests are in one module so that each browser starts once."""

import json
import random
import shlex
import shutil
import signal
import subprocess
from itertools import combinations
from urllib.parse import urlencode

import pytest

from millpond_dialect.quoting import quote_name, quote_text
from tests.proxy.web.bidi import BROWSERS
from tests.proxy.web.browser import DESKTOP, DOWN, ENTER, ESCAPE, LEFT, PHONE, RIGHT, TAB, open_browser, page_url
from tests.support.checks import fails, one, rows
from tests.support.programs import require_program
from tests.support.server import ForkedServer
from tests.support.users import PASSWORD, users_section
from tests.support.waiting import wait_until

STATES = {
    **dict.fromkeys(("checked", "totals", "lab.dry"), "fresh"),
    "labelled": "stale",
    "labels": "failed",
    "noted": "inactive",
}
MARKUP = "<img src=x onerror=alert(1)> & '\"#%20\\"


LONG_NAME = "the_warehouse_of_the_northern_region_as_restored_last_spring"
LAKE = '[lakes.pond]\ntype = "delta"\npath = "lake"\n'


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with open_browser(request.param) as page:
        yield page


@pytest.fixture
def tab(browser):
    yield browser
    errors = browser.errors()
    browser.leave()
    assert errors == []


@pytest.fixture
def page(tab, web_server):
    """The page of the server that has a view in each state."""
    tab.open(web_server.url)
    return tab


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    """A server without views."""
    with ForkedServer(
        tmp_path_factory.mktemp("page"), f"{LONG_NAME}.duckdb", "--http-port", "0", config=LAKE
    ) as server:
        server.url = page_url(server)
        yield server
    assert "Traceback" not in server.log


@pytest.fixture
def db(own_server):
    """A connection to that server, whose schemas are emptied afterwards."""
    with own_server.connect() as connection:
        yield connection
        for (name,) in rows(connection, "SELECT name FROM pipeline_views()"):
            connection.execute(f"DROP MATERIALIZED VIEW IF EXISTS {name} CASCADE")
        for (name,) in rows(connection, "SELECT name FROM pipeline_sources()"):
            connection.execute(f"DROP SOURCE {name} CASCADE")
        connection.execute("DROP SCHEMA IF EXISTS a CASCADE")
        for (name,) in rows(connection, "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'public'"):
            connection.execute(f"DROP TABLE {quote_name(name)}")


def names(page, selector=".node"):
    return set(page.texts(f"{selector} .name"))


def selected(page):
    return page.each('[aria-selected="true"]', "element.dataset.id")


def node(name, kind="mv"):
    return f".node[data-id={json.dumps(f'{kind}:{name}')}]"


def link(server, name, **others):
    return f"{server.url}#{urlencode({'selected': f'mv:{name}', **others})}"


def select(page, name):
    """Gives the panel's text once the view's details are there."""
    page.evaluate(f"location.hash = {json.dumps(urlencode({'selected': f'mv:{name}'}))}")
    wait_until(lambda: page.texts("#panel h2") == [name])
    return details(page)


def details(page):
    wait_until(lambda: page.texts("#definition"))
    return page.texts("#panel")[0]


def facts(page):
    return dict(page.each("dt", "[element.textContent, element.nextElementSibling.innerText]"))


def is_in_sight(page, selector):
    inner, outer = page.box(selector), page.box("#graph")
    is_across = outer["left"] <= inner["left"] and inner["right"] <= outer["right"]
    return is_across and outer["top"] <= inner["top"] and inner["bottom"] <= outer["bottom"]


def letter_size(page):
    return page.each(".name", "parseFloat(getComputedStyle(element).fontSize) * element.getScreenCTM().a")[0]


def test_each_state_has_its_own_word_shape_and_colour(page):
    for name, state in STATES.items():
        assert page.texts(f'.node[data-id="mv:{name}"].{state} .summary')[0].startswith(state)
    assert names(page, ".source") == {"readings", "gauges", "notes", "data/dry.csv"}
    assert len(page.texts(".edge")) == 7
    assert len(set(page.each("#states .glyph", "element.innerHTML"))) == 5
    colours = set()
    for scheme in ("dark", "light"):
        page.evaluate(f"document.documentElement.style.colorScheme = '{scheme}'")
        colours.update(page.each("#states .shape", "getComputedStyle(element).fill"))
    assert len(colours) == 10
    assert page.texts(".entry b")[:3] == ["labels", "noted", "labelled"]


def test_a_views_details(page):
    page.click(node("checked"))
    text = details(page)
    for expected in ("Levels above the datum", "in 3 h", "readings +20 -0", "75%", "pipeline_quarantine('checked')"):
        assert expected in text
    assert page.texts("#definition")[0].endswith("AS FROM readings")
    assert page.each(".bar", "element.classList[1]") == ["full", "incremental"]
    first, second = page.each(".chart circle", "element.cy.baseVal.value")
    assert first < second
    assert names(page, ".node:not(.dim)") == {"readings", "checked", "totals", "labelled"}
    assert "The last run failedExpectation 'named'" in select(page, "labels")
    assert "INACTIVE by hand" in select(page, "noted")
    assert "because of REFRESH POLICY FULL" in select(page, "lab.dry")


def test_search_and_filters_keep_neighbours_dimmed(page):
    page.press("/", "LABEL")
    assert (names(page, ".node:not(.dim)"), names(page, ".dim")) == ({"labels", "labelled"}, {"totals", "gauges"})
    page.click("#states .failed")
    assert names(page) == {"labels", "gauges"}
    page.press("/", "nowhere")
    assert page.shown("#empty") == "Nothing matches."
    page.press(ESCAPE)
    assert names(page) > STATES.keys()


def test_the_keyboard_walks_the_graph_and_the_address_remembers(page):
    page.press("/", "totals", ENTER, "f", RIGHT)
    assert names(page, '[aria-selected="true"]') == {"labelled"}
    page.press(LEFT, LEFT)
    page.open(page.url)
    assert names(page, '[aria-selected="true"]') == {"checked"}
    assert names(page) == {"readings", "checked", "totals", "labelled"}
    page.press(ESCAPE, ESCAPE)
    assert names(page) > STATES.keys()


def test_panning_and_zooming(page):
    def box():
        return page.box(f"{node('totals')} .name")

    fitted = box()
    page.click(node("totals"), drag=(60, 40))
    assert (box()["x"] - fitted["x"], box()["y"] - fitted["y"]) == pytest.approx((60, 40), abs=1)
    assert names(page, '[aria-selected="true"]') == set()
    page.press("+")
    assert box()["width"] > fitted["width"]
    page.press("0")
    assert box() == fitted


# Only a run on a cluster has progress, so it is put into the column's place in the server's answers.
PROGRESS = "stage 2 on the cluster, 3 of 8 tasks done"
ADD_PROGRESS = f"""window.fetch = ((real) => async (...request) => {{
  const text = await (await real(...request)).text();
  return new Response(text.replace(/("state":"running".*?"progress":)null/, '$1"{PROGRESS}"'));
}})(fetch)"""


def test_it_follows_a_run_by_itself(page, side):
    side.execute("CREATE TABLE t AS FROM range(100_000)")
    side.execute("CREATE MATERIALIZED VIEW slow AS SELECT sleep_ms(1 + range::INT % 2)::TEXT FROM t WITH NO DATA")
    side.execute("REFRESH MATERIALIZED VIEW slow ASYNC")
    try:
        page.until(lambda: page.texts("#states .running b") == ["1"])
        name = f"{side.info.dbname}.public.slow"
        assert names(page, ".node.running") == {name}
        page.evaluate(ADD_PROGRESS)
        page.until(lambda: page.texts(".node.running .summary") == ["3 of 8 tasks done"])
        assert page.texts(f'.entry[data-key="mv:{name}"] small')[0].startswith(f"running · {PROGRESS}")
        select(page, name)
        assert facts(page)["Progress"] == PROGRESS
    finally:
        side.execute("CANCEL REFRESH MATERIALIZED VIEW slow")
    wait_until(lambda: page.texts("#states .failed b") == ["2"])


def test_names_sql_and_errors_are_only_text(side, tab, web_server):
    name, text = quote_name(MARKUP), quote_text(MARKUP)
    side.execute(f"CREATE TABLE {quote_name(MARKUP + 't')} AS SELECT '1' AS a")
    side.execute(f"""CREATE MATERIALIZED VIEW {name} CONSTRAINT {name} EXPECT (a > 0) COMMENT {text}
        AS SELECT a::INT AS a, {text} AS b FROM {quote_name(MARKUP + "t")}""")
    side.execute(f"INSERT INTO {quote_name(MARKUP + 't')} VALUES ({text})")
    with fails("22P02", "onerror"):
        side.execute(f"REFRESH MATERIALIZED VIEW {name}")
    tab.open(web_server.url)
    tab.press("/", "onerror", ENTER)
    details(tab)
    for selector in ("#panel h2", ".comment", ".problem", ".expectation b", "#definition", ".links", ".node title"):
        assert "<img src=x onerror=alert(1)>" in tab.texts(selector)[0]
    assert tab.texts("main img") == []


LAY_OUT = """async (lineage) => {
  const [{ layOut }, { buildNodes }] = await Promise.all([import("/layout.js"), import("/pipeline.js")]);
  const views = [...new Set(lineage.map((edge) => edge.view_name))].map((name) => ({ name, state: "fresh" }));
  const { boxes } = layOut([...buildNodes({ views, lineage }).values()], () => ({ width: 100, height: 40 }), 1.5);
  return Object.fromEntries([...boxes].map(([node, { x, y }]) => [node.name, [x, y]]));
}"""


def laid_out(page, edges):
    lineage = [{"source": f"v{a}", "source_kind": "materialized view", "view_name": f"v{b}"} for a, b in edges]
    return page.evaluate(f"await ({LAY_OUT})({json.dumps(lineage)})")


def test_three_hundred_boxes_run_left_to_right_and_never_overlap(page):
    chance = random.Random(1)
    for nearness in (3, 30, 300):
        edges = [(chance.randrange(max(b - nearness, 0), b), b) for b in chance.choices(range(1, 300), k=400)]
        boxes = laid_out(page, edges)
        assert all(boxes[f"v{a}"][0] + 100 < boxes[f"v{b}"][0] for a, b in edges)
        assert all(abs(a[0] - b[0]) >= 100 or abs(a[1] - b[1]) >= 40 for a, b in combinations(boxes.values(), 2))
    assert len(laid_out(page, [(1, 2), (2, 3), (3, 1)])) == 3


def test_a_failed_publish_shows_until_a_load_succeeds(side, tab, web_server):
    database = side.info.dbname
    side.execute("CREATE TABLE t AS SELECT -1 AS n; CREATE TABLE shown (n INTEGER CHECK (n > 0))")
    side.execute(f"CREATE MATERIALIZED VIEW v OPTIONS (MATERIALIZED_TABLE '{database}.public.shown') AS FROM t")
    tab.open(web_server.url)
    name = f"{database}.public.v"
    summary = f'.node[data-id="mv:{name}"] .summary'
    assert tab.texts(summary) == ["fresh · load failed"]
    assert name in tab.texts(".entry b")[:2]
    text = select(tab, name)
    assert "Publishing failed" in text and "CHECK" in text and f"to {database}.public.shown" in text
    side.execute("UPDATE t SET n = 1")
    side.execute("REFRESH MATERIALIZED VIEW v")
    tab.until(lambda: "load failed" not in tab.texts(summary)[0])


def test_every_kind_of_source_is_drawn(side, tab, web_server):
    side.execute(
        "CREATE TYPE mood AS ENUM ('calm'); CREATE MACRO twice(n) AS n * 2; CREATE VIEW plain AS SELECT 1 AS n"
    )
    query = "SELECT twice(n), 'calm'::mood FROM plain, duckdb_databases()"
    side.execute(f"CREATE MATERIALIZED VIEW v DEPENDS ON (later) AS {query}")
    tab.open(web_server.url)
    kinds = {title.rpartition(": ")[2] for title in tab.texts(".source title")}
    assert kinds == {"table", "files", "type", "macro", "plain view", "changes unseen", "does not exist"}


def test_pass_rates_are_those_of_sql_and_a_rejected_run_stands_apart(tab, own_server, db):
    def counts(part):
        return tab.each(
            f"#{part} .expectation", "[...element.querySelectorAll('b, small')].map((each) => each.textContent)"
        )

    def reopen():
        tab.open(link(own_server, "v"))
        details(tab)
        expected = rows(db, "SELECT expectation_name, failed, total_rows, lower(action) FROM pipeline_expectations()")
        assert counts("rates") == [[name, "{} of {} failed · {}".format(*rest)] for name, *rest in expected]

    db.execute("""CREATE TABLE t AS FROM range(4) r(n); CREATE MATERIALIZED VIEW v CONSTRAINT big EXPECT (n > 0)
        CONSTRAINT small EXPECT (n < 9) ON VIOLATION FAIL UPDATE AS FROM t""")
    with fails("23514"):
        db.execute(
            "CREATE OR REPLACE MATERIALIZED VIEW v CONSTRAINT never EXPECT (n < 0) ON VIOLATION FAIL UPDATE AS FROM t"
        )
    reopen()
    assert tab.texts("#rates .rate") == ["75%", "100%"]
    assert counts("rejected") == [["never", "4 of 4 failed · fail update · not in the view's definition"]]

    db.execute("INSERT INTO t VALUES (9)")
    for _ in range(61):
        with fails("23514"):
            db.execute("REFRESH MATERIALIZED VIEW v")
    reopen()
    assert tab.texts("#rates .rate") == ["75%", "100%"] and len(tab.texts("#rates circle")) == 2
    assert tab.texts("#rejected .rate") == ["80%", "80%"] and "Rejected run" in tab.texts("#panel h3")

    for name in ("small", "big"):
        db.execute(f"ALTER MATERIALIZED VIEW v DROP CONSTRAINT {name}")
    db.execute("REFRESH MATERIALIZED VIEW v")
    reopen()
    assert tab.texts(".expectation") == []
    db.execute("ALTER MATERIALIZED VIEW v ADD CONSTRAINT later EXPECT (n > 1)")
    tab.until(lambda: counts("rates") == [["later", "not counted yet"]])


def test_an_exact_name_wins_and_names_with_dots_stay_apart(tab, own_server, db):
    db.execute("""
        CREATE SCHEMA a; CREATE TABLE orders AS SELECT 1 AS n; CREATE TABLE a.t AS FROM orders;
        CREATE TABLE "a.t" AS FROM orders; CREATE MATERIALIZED VIEW clean_orders AS FROM orders;
        CREATE MATERIALIZED VIEW a.b COMMENT 'in a schema' AS FROM a.t;
        CREATE MATERIALIZED VIEW "a.b" COMMENT 'with a dot' AS FROM "a.t" """)
    db.execute("INSERT INTO orders VALUES (2)")
    tab.open(own_server.url)
    assert names(tab) == {"orders", "clean_orders", "a.b", '"a.b"', "a.t", '"a.t"'}
    for typed, found in {"Orders": "table:orders", "a.b": "mv:a.b", '"a.b"': 'mv:"a.b"', "ord": "table:orders"}.items():
        tab.press("/", typed)
        assert tab.each(".entry", "element.dataset.key")[0] == found
        tab.press(ENTER)
        assert selected(tab) == [found]
    for name, comment, source in (("a.b", "in a schema", "a.t"), ('"a.b"', "with a dot", '"a.t"')):
        select(tab, name)
        assert (tab.texts(".comment"), tab.texts(".links span"), len(tab.texts(".runs li"))) == ([comment], [source], 1)


def test_an_outage_is_traced_to_its_cause(tab, own_server, db):
    db.execute("""
        CREATE TABLE doomed AS SELECT 1 AS n; CREATE TABLE wide AS SELECT 1 AS n, 2 AS m; CREATE TABLE t AS FROM doomed;
        CREATE MATERIALIZED VIEW x_orphan AS FROM doomed; CREATE MATERIALIZED VIEW y_narrowed AS SELECT m FROM wide;
        CREATE MATERIALIZED VIEW z_picky CONSTRAINT c EXPECT (n > 0) ON VIOLATION FAIL UPDATE AS FROM t;
        CREATE MATERIALIZED VIEW a_idle AS FROM t; CREATE MATERIALIZED VIEW b_suffering AS FROM y_narrowed;
        CREATE MATERIALIZED VIEW c_behind AS FROM z_picky; CREATE MATERIALIZED VIEW d_far_behind AS FROM c_behind""")
    db.execute("DROP TABLE doomed; ALTER TABLE wide DROP COLUMN m")
    db.execute("INSERT INTO t VALUES (0)")
    with fails("23514"):
        db.execute("REFRESH MATERIALIZED VIEW z_picky")
    tab.open(own_server.url)
    assert tab.texts(".node.missing text") == ["doomed", "does not exist"]
    notes = dict(zip(tab.texts(".entry b"), tab.texts(".entry small"), strict=True))
    assert list(notes) == ["z_picky", "x_orphan", "y_narrowed", "b_suffering", "c_behind", "d_far_behind", "a_idle"]
    assert notes["y_narrowed"] == "inactive · column m of wide was dropped"
    assert notes["d_far_behind"] == "stale · z_picky, upstream, has failed"
    assert tab.texts(f"{node('d_far_behind')} .summary") == ["stale · failed upstream"]
    assert "upstream" not in select(tab, "a_idle")
    assert "z_picky has failed." in select(tab, "d_far_behind")
    tab.click(".upstream button")
    assert selected(tab) == ["mv:z_picky"]


def test_the_next_run_and_the_last_real_method(tab, own_server, db):
    db.execute("""
        CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE doomed AS FROM t;
        CREATE MATERIALIZED VIEW driven REFRESH POLICY INCREMENTAL AS FROM t;
        CREATE MATERIALIZED VIEW manual REFRESH MANUAL AS FROM t;
        CREATE MATERIALIZED VIEW driver SCHEDULE EVERY 3 HOURS AS SELECT count(*) FROM driven, manual;
        CREATE MATERIALIZED VIEW broken SCHEDULE EVERY 3 HOURS AS FROM doomed;
        CREATE MATERIALIZED VIEW off SCHEDULE TRIGGER ON UPDATE AS FROM t; ALTER MATERIALIZED VIEW off INACTIVE""")
    for statement in ("DROP TABLE doomed", "INSERT INTO t VALUES (2)", *["REFRESH MATERIALIZED VIEW driven"] * 2):
        db.execute(statement)
    assert one(db, "SELECT last_method FROM pipeline_views() WHERE name = 'driven'") == "none"
    tab.open(own_server.url)
    assert tab.texts(f"{node('driven')} .summary") == ["fresh · incremental"]
    select(tab, "driven")
    due = one(db, "SELECT epoch_ms(next_refresh_at::TIMESTAMPTZ) FROM pipeline_views() WHERE name = 'driver'")
    clock = tab.evaluate(f"new Date({due}).toLocaleTimeString().match(/\\d+.\\d+.\\d+/)[0]")
    assert all(part in facts(tab)["Next run"] for part in ("in 3 h", clock, "with driver, EVERY 3 HOUR"))
    method, reason, idle = facts(tab)["Last method"].splitlines()
    assert (method.split(",")[0], reason, idle) == ("incremental", "t +1 -0", "The last run had nothing to do.")
    db.execute("ALTER MATERIALIZED VIEW driver PAUSE SCHEDULE")
    tab.until(lambda: facts(tab)["Next run"].startswith("paused"))
    for name, expected in {"manual": "not scheduled", "broken": "none until", "off": "none until"}.items():
        select(tab, name)
        assert facts(tab)["Next run"].startswith(expected)


def test_a_link_shows_its_view_or_says_that_it_is_gone(tab, own_server, db):
    db.execute("CREATE MATERIALIZED VIEW v0 AS SELECT 1 AS n")
    db.execute(";".join(f"CREATE MATERIALIZED VIEW v{n + 1} AS FROM v{n}" for n in range(8)))
    tab.open(link(own_server, "v8", focus="mv:v8"))
    assert is_in_sight(tab, node("v8")) and letter_size(tab) >= 11
    assert not is_in_sight(tab, node("v0"))
    for pasted, name in ((link(own_server, "v0"), "v0"), (link(own_server, "v8", states="failed"), "v8")):
        tab.visit(pasted)
        wait_until(lambda name=name: selected(tab) == [f"mv:{name}"])
        assert is_in_sight(tab, node(name)) and letter_size(tab) >= 11 and not tab.shown("#gone")
    db.execute("DROP MATERIALIZED VIEW v8")
    tab.until(lambda: "no “v8”" in tab.shown("#gone"))
    tab.open(link(own_server, "v8"))
    assert "no “v8”" in tab.shown("#gone")
    tab.click("#gone")
    assert not tab.shown("#gone")


def test_back_and_forward_retrace_the_steps(page):
    def state():
        return page.evaluate("document.getElementById('search').value"), selected(page)

    page.press("/", "label", ENTER)
    page.click(node("totals"))
    steps = [(-1, ("label", ["mv:labels"])), (-1, ("label", [])), (-1, ("", [])), (3, ("label", ["mv:totals"]))]
    for count, expected in steps:
        page.go(count)
        wait_until(lambda expected=expected: state() == expected)


def test_the_focus_follows_the_keyboard_through_the_panel(page):
    def focused():
        return page.evaluate("document.activeElement.dataset.key")

    page.evaluate("""document.querySelector('.entry[data-key="mv:totals"]').focus()""")
    page.press(ENTER)
    details(page)
    assert focused() == "name"
    page.press(TAB)
    assert focused() == "close"
    page.press(ESCAPE)
    assert focused() == "mv:totals"


def test_the_empty_page_gives_commands_that_work_and_a_phone_can_read_the_result(tab, own_server, db):
    tab.resize(PHONE)
    try:
        tab.open(own_server.url)
        program, *arguments = shlex.split(tab.shown("#command"))
        command = [require_program(program), *arguments, "--no-psqlrc", "--set=ON_ERROR_STOP=1"]
        subprocess.run(command, input=tab.shown("#example"), text=True, check=True)
        wait_until(lambda: one(db, "SELECT sum(total) FROM takings") == 20)
        db.execute("CREATE MATERIALIZED VIEW best AS FROM takings; CREATE MATERIALIZED VIEW report AS FROM best")
        tab.until(lambda: len(names(tab)) == 4)
        assert not tab.shown("#welcome")
        assert all(is_in_sight(tab, node(name)) for name in ("takings", "best", "report")) and letter_size(tab) >= 11
        assert tab.shown("#database") == LONG_NAME
        assert tab.box("#database")["right"] <= tab.box("#live")["left"] < tab.box("#live")["right"] <= PHONE[0]
        assert tab.evaluate("document.documentElement.scrollWidth") == PHONE[0]
        tab.click(node("takings"))
        tab.press(DOWN)
        assert selected(tab) == ["mv:best"]
        db.execute(";".join(f"CREATE MATERIALIZED VIEW wide_{n} AS FROM report" for n in range(4)))
        db.execute("ALTER MATERIALIZED VIEW wide_3 INACTIVE")
        tab.open(own_server.url)
        assert letter_size(tab) >= 11 and is_in_sight(tab, node("wide_3"))
    finally:
        tab.resize(DESKTOP)


def test_files_sources_and_lakes_are_drawn(tab, own_server, db):
    (own_server.data / "good.csv").write_text("n\n1\n")
    (own_server.data / "bad.csv").write_text("n\nmany\n")
    for statement in (
        "CREATE SOURCE landed (n integer) FROM FILES 'data/*.csv' WITH (QUIET_SECONDS 0)",
        "CREATE MATERIALIZED VIEW sent OPTIONS (MATERIALIZED_TABLE 'pond.s.copied') AS SELECT n FROM landed",
        """CREATE MATERIALIZED VIEW kept PROPERTIES ('storage' = 'lake') OPTIONS (MATERIALIZED_TABLE 'pond.s.kept')
            AS FROM pond.s.copied""",
        "CREATE MATERIALIZED VIEW total SCHEDULE TRIGGER ON UPDATE AS SELECT sum(n) FROM kept",
    ):
        db.execute(statement)
    tab.open(own_server.url)
    left_to_right = sorted(tab.each(".name", "[element.getBoundingClientRect().x, element.textContent]"))
    assert [name for _, name in left_to_right] == ["landed", "sent", "pond.s.copied", "kept", "total"]
    assert len(tab.texts(".edge")) == 4
    assert sorted(tab.texts(".source .summary")) == ["files source · following", "lake table"]
    assert tab.texts(f"{node('landed', 'source')} .violations") and tab.texts(f"{node('kept')} .lake")
    tab.click(node("landed", "source"))
    assert tab.texts(".problem")[0].startswith("Not everything was loadedrejected files: 1")
    select(tab, "kept")
    assert facts(tab)["Stored in"] == "the lake table pond.s.kept"
    select(tab, "total")
    tab.until(lambda: facts(tab)["Next run"].startswith("when a source changes"))
    db.execute("CREATE MATERIALIZED VIEW direct AS FROM 'data/good.csv'")
    (own_server.data / "good.csv").unlink()
    shutil.rmtree(own_server.data.parent / "lake/s/copied")
    tab.until(lambda: sorted(tab.texts(".node.missing .name")) == ["data/good.csv", "pond.s.copied"])


def test_a_hung_server_is_not_live(tab, own_server):
    tab.open(own_server.url)
    tab.until(lambda: tab.shown("#live") == "Live")
    own_server.process.send_signal(signal.SIGSTOP)
    try:
        tab.evaluate("AbortSignal.timeout = () => new AbortController().signal")  # so it cannot be giving up that tells
        tab.until(lambda: tab.shown("#live") == "Waiting")
        assert tab.shown("#cause") == "The server is not answering. What is shown may be out of date."
    finally:
        own_server.process.send_signal(signal.SIGCONT)
    tab.until(lambda: tab.shown("#live") == "Live" and not tab.shown("#trouble"))


def test_users_that_are_turned_on_under_an_open_page_get_to_log_in(tab, tmp_path):
    logins = []
    with ForkedServer(tmp_path, "--http-port", "0", config="") as server, tab.answering_logins(logins) as dialogs:
        tab.open(url := page_url(server))
        (tmp_path / "millpond.toml").write_text(users_section({"reader": "read_only"}))
        server.process.send_signal(signal.SIGHUP)
        tab.until(lambda: tab.shown("#cause").startswith("The server now asks for a login."))
        assert dialogs == []
        logins += [("reader", "mistyped"), ("reader", PASSWORD)]
        tab.reload_by("#log-in")
        tab.until(lambda: tab.shown("#live") == "Live")
        assert dialogs == [url, url] and tab.shown("#command").endswith("-U YOUR_NAME")
        server.stop()
        tab.until(lambda: "cannot be reached" in tab.shown("#cause"))
