"""The SQL in the manual and the examples runs, and prints what the manual says that it prints."""

import re
from pathlib import Path

import pytest

from millpond_dialect.split import split_statements
from millpond_proxy.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def sql_blocks(page):
    return re.findall(r"^```sql\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if sql_blocks(page)], ids=lambda page: page.name)
def test_a_pages_sql(page, start_server):
    """Comment lines straight after a statement are its output, as `psql --no-align --tuples-only` prints it."""
    script = "".join(sql_blocks(page))
    assert split_statements(script)
    printed = start_server().psql(script, "--quiet")
    for shown in re.findall(r";\n((?:-- .*\|.*\n|-- \S+\n)+)", script):
        assert re.sub(r"^-- ", "", shown, flags=re.MULTILINE) in printed + "\n"


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.sql")), ids=lambda path: path.name)
def test_an_example_runs_twice(example, start_server):
    server = start_server()
    for _ in range(2):
        assert "|incremental|" in server.psql(example.read_text())


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_command_is_documented():
    assert [name for name in main.commands if f"millpond {name}" not in MANUAL] == []
