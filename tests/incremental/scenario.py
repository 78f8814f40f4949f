"""A random pipeline over random tables, put through random changes and compared with recomputation each time."""

from dataclasses import dataclass, field
from random import Random

import duckdb

from millpond_dialect.errors import SqlError
from tests.incremental.generator import TABLES, VALUES, Generator, Query

ACTIONS = ["", "", "ON VIOLATION DROP ROW", "ON VIOLATION QUARANTINE"]
MOST_ROWS = 300


@dataclass
class View:
    name: str
    query: Query
    expectations: dict = field(default_factory=dict)

    def passes(self, *actions):
        tests = [f"({test}) IS TRUE" for test, action in self.expectations.values() if action in actions]
        return " AND ".join(tests) or "true"

    @property
    def kept(self):
        return self.passes(*ACTIONS[2:])


class Scenario:
    def __init__(self, pond, seed):
        self.pond, self.random, self.views, self.comparisons = pond, Random(seed), [], 0
        self.history = []
        self.next_id = 0

    def play(self, *, views, rounds):
        for name, columns in TABLES.items():
            key = ", PRIMARY KEY (id)" if "id" in columns else ""
            self.run(f"CREATE TABLE {name} ({', '.join(map(' '.join, columns.items()))}{key})")
            self.run(self.insert(name, self.random.choice([0, 3, 5, 7])))
        while len(self.views) < views:
            self.add_view()
        for _ in range(rounds):
            self.round()

    def run(self, statement):
        self.history.append(statement)
        self.pond.run(statement)

    def add_view(self):
        """Later views read earlier ones, which makes chains and diamonds."""
        generator = Generator(self.random, TABLES | {view.name: view.query.columns for view in self.views})
        view = View(f"v{len(self.views)}", generator.view(self.random.choice([0, 1, 1, 2])))
        if not self.is_reasonable(view.query.sql):
            return
        for number in range(self.random.choice([0, 0, 1, 3])):
            view.expectations[f"e{number}"] = generator.condition(view.query.columns), self.random.choice(ACTIONS)
        clauses = " ".join(f"CONSTRAINT {name} EXPECT ({test}) {on}" for name, (test, on) in view.expectations.items())
        try:
            self.run(f"CREATE MATERIALIZED VIEW {view.name} {clauses} REFRESH POLICY INCREMENTAL AS {view.query.sql}")
        except SqlError as error:
            if "without GROUP BY" in error.message or "without PARTITION BY" in error.message:
                return
            if "reads no table" in error.message:
                return
            raise
        self.views.append(view)
        self.compare(view)

    def is_reasonable(self, query):
        """DuckDB cannot run every nesting of subqueries and outer joins."""
        try:
            return len(self.pond.run(f"FROM ({query}) LIMIT {MOST_ROWS}")) < MOST_ROWS
        except (SqlError, duckdb.Error):
            return False

    def round(self):
        """A refresh may share the changes' transaction, and a view may sit out a round."""
        together = self.random.random() < 0.2
        if together:
            self.run("BEGIN")
        for _ in range(self.random.randint(1, 4)):
            undone = not together and self.random.random() < 0.1
            self.run(f"BEGIN; {self.change()}; ROLLBACK" if undone else self.change())
        for view in self.views:
            if self.random.random() < 0.9:
                self.refresh(view)
        if together:
            self.run(self.random.choice(["COMMIT", "COMMIT", "ROLLBACK"]))

    def refresh(self, view):
        self.history.append(f"REFRESH MATERIALIZED VIEW {view.name}")
        method, reason = self.pond.refresh(view.name)
        if method == "full" and self.pond.session.transaction is None:
            assert "failed" not in reason and "not incremental" not in reason, reason
        if method != "none":
            self.compare(view)
            self.comparisons += method == "incremental"

    def compare(self, view):
        rows = f"FROM ({view.query.sql})"
        self.history.append(f"-- comparing {view.name}")
        self.pond.assert_same(f"FROM {view.name}", f"{rows} WHERE {view.kept}", ordered=view.query.ordered)
        if not view.expectations:
            return
        counts = self.pond.run(
            f"SELECT expectation_name, total_rows, failed FROM pipeline_expectations() WHERE view_name = '{view.name}'"
        )
        assert sorted(counts) == [self.tally(view, name, rows) for name in view.expectations]
        if (passes := view.passes(ACTIONS[-1])) != "true":
            held = f"SELECT * EXCLUDE (failed_expectations) FROM pipeline_quarantine('{view.name}')"
            self.pond.assert_same(held, f"{rows} WHERE NOT ({passes})")

    def tally(self, view, name, rows):
        test, action = view.expectations[name]
        results = self.pond.run(f"SELECT {test}, {view.kept} {rows}")
        counted = [passed for passed, kept in results if kept or action]
        return name, len(counted), sum(passed is not True for passed in counted)

    def change(self):
        table = self.random.choice(list(TABLES))
        columns = TABLES[table]
        condition = f"{Generator(self.random, {}).condition(columns)} AND k IS NOT DISTINCT FROM {self.value('INT')}"
        column = self.random.choice([name for name in columns if name != "id"])
        changes = [self.insert(table, self.random.randint(1, 3)) for _ in range(3)]
        changes += [f"DELETE FROM {table} WHERE {condition}"] * 2
        changes += [f"UPDATE {table} SET {column} = {self.value(columns[column])} WHERE {condition}"] * 3
        row = self.row("r", self.random.randint(0, self.next_id))
        changes.append(f"INSERT INTO r VALUES {row} ON CONFLICT DO UPDATE SET k = excluded.k, d = excluded.d")
        return f"DELETE FROM {table}" if self.random.random() < 0.03 else self.random.choice(changes)

    def insert(self, table, count):
        self.next_id += count
        rows = [self.row(table, self.next_id - number) for number in range(count)]
        return f"INSERT INTO {table} VALUES {', '.join(rows)}" if rows else f"FROM {table}"

    def row(self, table, id_):
        return (
            f"({', '.join(str(id_) if name == 'id' else self.value(type_) for name, type_ in TABLES[table].items())})"
        )

    def value(self, type_):
        return self.random.choice(VALUES[type_])
