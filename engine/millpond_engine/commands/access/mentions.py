"""Finding the tables and functions that a statement names, in DuckDB's own syntax tree of it.

Anything that this module does not recognise is refused, so what it returns is complete.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.dml.nodes import Merge
from millpond_dialect.lexing.tokens import QUERY_WORDS
from millpond_dialect.names import Parts
from millpond_dialect.postgres.compound import Truncate, parse_compound
from millpond_dialect.postgres.grants import Privilege
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.commands.access.allowed import refusal, scalar_functions
from millpond_engine.duck.parsing import parse_only
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.query.analysis.pivots import with_fixed_columns
from millpond_engine.query.syntax import parser, tree
from millpond_engine.query.syntax.tree import Node

ANY_COLUMN = "*"

_SETTING = "current_setting"
_QUERIES = frozenset({"SELECT", "SHOW"})
_WRITES = frozenset({"INSERT", "UPDATE", "DELETE", "TRUNCATE TABLE"})
_READING_NODES = frozenset({"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"})
_WRITING_NODES = {f"{each}_QUERY_NODE": each for each in (Privilege.INSERT, Privilege.UPDATE, Privilege.DELETE)}
_MADE_OF_OTHERS = frozenset({"JOIN", "SUBQUERY", "EXPRESSION_LIST", "PIVOT", "EMPTY"})


class Change(NamedTuple):
    """One write to a table. `words` are the folded names in it that may be the table's own columns."""

    table: Parts
    privileges: frozenset[Privilege]
    words: frozenset[str] = frozenset()


@dataclass
class Mentions:
    """The names in a statement, as typed. `doubtful` are names of CTEs which DuckDB may take for tables instead.

    `settings` has the folded name in each call of `current_setting`, or "" if that is not a constant.
    """

    tables: set[Parts] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)
    functions: set[Parts] = field(default_factory=set)
    table_functions: set[Parts] = field(default_factory=set)
    changes: set[Change] = field(default_factory=set)
    executed: set[str] = field(default_factory=set)
    settings: set[str] = field(default_factory=set)


def find_mentions(connection: DuckDBPyConnection, statement: Statement, ctes: frozenset[str] = frozenset()) -> Mentions:
    """Return what a statement names, less the `ctes` that surround it. `executed` has the name after EXECUTE."""
    reader = _Reader(connection, ctes)
    if statement.command not in ("", "USE", "DEALLOCATE", "SET CONSTRAINTS"):
        reader.statement(statement)
    return reader.found


class _Reader:
    def __init__(self, connection: DuckDBPyConnection, ctes: frozenset[str]) -> None:
        self._connection, self._outer_ctes = connection, ctes
        self._doubts_ctes = False
        self.found = Mentions()

    def statement(self, statement: Statement) -> None:
        command = statement.command
        if statement.pipeline:
            raise refusal(command if command not in _QUERIES | _WRITES else f"this form of {command}")
        if command in ("EXPLAIN", "PREPARE"):
            self.statement(_inner_statement(statement))
        elif command == "EXECUTE" and statement.prepared_name:
            self.found.executed.add(statement.prepared_name)
            if arguments := statement.cursor(2).until(";"):
                self._text(f"SELECT list_value{arguments}", statement)
        elif command == "MERGE" and isinstance(merge := statement.dml, Merge):
            self._merge(merge)
        elif compound := parse_compound(statement):
            if not isinstance(compound, Truncate) or compound.cascades or compound.restarts_identity:
                raise refusal(f"this form of {command}")
            self.found.changes.update(Change(table, frozenset({Privilege.DELETE})) for table in compound.tables)
        elif command in _WRITES:
            # DuckDB gives the tree of a write only as the body of a CTE.
            self._text(f'WITH "the write" AS ({self._shortened(statement)}) SELECT 1', statement)
        elif command in _QUERIES:
            self._text(self._shortened(statement), statement)
        else:
            raise refusal(command or "an empty statement")

    def _shortened(self, statement: Statement) -> str:
        """Return the text without its last semicolon, and without the rows of a long VALUES list that read nothing."""
        outline, text = statement.lexed.outline, statement.text
        tokens = [token for token in outline.tokens if token.key != ";"]
        start, end, calls = tokens[0].start, tokens[-1].end, outline.calls - {"cast"}
        if outline.is_complete or "show" in outline.words or not calls <= scalar_functions() - {_SETTING}:
            return text[start:end]
        self.found.functions.update((call,) for call in calls)
        at = next(index for index, token in enumerate(tokens) if (token.key, tokens[index + 1].key) == ("values", "("))
        return f"{text[start : tokens[at].end]} {text[tokens[at + 1].start : end]}"

    def _text(self, query: str, typed: Statement) -> None:
        root = parser.parse(self._connection, query)
        if root is None:
            parse_only(typed.text)
            # A PIVOT that finds its own columns does so in a second query, which sees only some of the CTEs.
            root, self._doubts_ctes = parser.parse(self._connection, with_fixed_columns(query)), True
        if root is None:
            raise refusal("a statement whose tables cannot be worked out")
        self._visit(root, self._outer_ctes)

    def _merge(self, merge: Merge) -> None:
        """Read a MERGE, which has no tree, as the simpler statements that its clauses amount to."""
        self.found.changes.add(Change(merge.target.name, frozenset({Privilege.SELECT})))
        for text in _merge_parts(merge):
            self.statement(classify(f"{merge.ctes.text} {text}"))
        for clause in merge.clauses:
            if (verb := clause.action.tokens[0].key.upper()) in Privilege.__members__:
                self.found.changes.add(Change(merge.target.name, frozenset({Privilege(verb)})))

    def _visit(self, node: Node, ctes: frozenset[str]) -> None:
        if tree.is_query(node):
            return self._query(node, ctes)
        if tree.function_of(node):
            self.found.functions.add(tuple(tree.path_of(node)))
            if tree.function_of(node) == _SETTING:
                self.found.settings.add(_setting_read_by(node))
        elif "class" not in node and "sample" in node:
            node = self._from_item(node, ctes)
        for child in tree.children(node):
            self._visit(child, ctes)
        return None

    def _query(self, query: Node, ctes: frozenset[str]) -> None:
        for cte in tree.ctes_of(query):
            if fold(cte["key"]).startswith(RESERVED_PREFIX):
                raise refusal(f'the name "{cte["key"]}"')  # The server's triggers would read it in place of theirs.
            self._visit(cte["value"], ctes)
            ctes |= {fold(cte["key"])}
        rest = {key: value for key, value in query.items() if key != "cte_map"}
        if query["type"] == "RECURSIVE_CTE_NODE":
            self._visit(rest.pop("right"), ctes | {fold(query["cte_name"]), f"recurring.{fold(query['cte_name'])}"})
        elif privilege := _WRITING_NODES.get(query["type"]):
            self._write(rest, privilege)
        elif query["type"] not in _READING_NODES:
            raise refusal(query["type"].removesuffix("_QUERY_NODE"))
        for child in tree.children(rest):
            self._visit(child, ctes)

    def _write(self, write: Node, privilege: Privilege) -> None:
        """Record a write, and take its target out of the node: it is not read, and no CTE can stand in for it."""
        is_insert = privilege is Privilege.INSERT
        target = write.pop("table_ref" if is_insert else "table", None) or {"alias": "", "type": "BASE_TABLE"}
        if target["type"] != "BASE_TABLE":
            raise refusal(f"this form of {privilege}")
        table, privileges = tuple(tree.path_of(write if is_insert else target)), {privilege}
        if conflict := write.get("on_conflict_info"):
            if conflict["action_type"] != "NOTHING":
                privileges |= {Privilege.UPDATE, Privilege.SELECT}
            elif conflict["indexed_columns"]:
                privileges.add(Privilege.SELECT)
        words = set(_column_words(write | {"select_statement": None}))
        if not words.isdisjoint((fold(target["alias"] or table[-1]), "rowid")):
            words.add(ANY_COLUMN)
        self.found.changes.add(Change(table, frozenset(privileges), frozenset(words)))

    def _from_item(self, item: Node, ctes: frozenset[str]) -> Node:
        """Record what an item of FROM names, and return the part of it that remains to be read."""
        kind = item["type"]
        if kind == "TABLE_FUNCTION" and tree.function_of(call := item["function"]):
            self.found.table_functions.add(tuple(tree.path_of(call)))
            return item | {"function": list(call.values())}
        if kind == "BASE_TABLE":
            path = tree.path_of(item)
            is_recurring = len(path) == 2 and path[0] == "recurring"
            if not ((len(path) == 1 or is_recurring) and fold(".".join(path)) in ctes and "." not in path[-1]):
                self.found.tables.add(tuple(path))
            elif self._doubts_ctes:
                self.found.doubtful.add(path[-1])
        elif kind == "SHOW_REF" and item["show_type"] == "SHOW" and not item["query"]:
            self.found.tables.add(tuple(tree.path_of(item)))
        elif kind not in _MADE_OF_OTHERS and not (kind == "SHOW_REF" and item["query"]):
            raise refusal("this listing", "Query information_schema.")
        return item


def _inner_statement(statement: Statement) -> Statement:
    """Return the statement that follows EXPLAIN and its options, or PREPARE and its name."""
    cursor = statement.cursor(1)
    if statement.command == "PREPARE":
        cursor.name()
        cursor.expect("as")
    else:
        cursor.choose("analyze", "analyse")
        if cursor.at("(") and (option := cursor.peek(1)) and option.key not in (*QUERY_WORDS, "show"):
            while cursor.take().key != ")":
                if cursor.at("("):
                    raise refusal("these options of EXPLAIN")
    return classify(statement.text[(cursor.peek() or cursor.fail()).start :])


def _setting_read_by(call: Node) -> str:
    arguments = tree.arguments_of(call)
    return fold(tree.text_of(arguments[0]) or "") if len(arguments) == 1 else ""


def _merge_parts(merge: Merge) -> Iterator[str]:
    target = merge.target.span.text
    yield f"FROM (SELECT 1) JOIN {merge.source.text} {merge.join.text}"
    if merge.returning:
        yield f"SELECT {merge.returning.without_first(1).text}"
    heads = {"update": f"UPDATE {target}", "insert": f"INSERT INTO {quote_name(*merge.target.name)}"}
    for _, condition, action in merge.clauses:
        if condition:
            yield f"SELECT ({condition.text})"
        if any(token.key == "(" for token in action.tokens):  # Every call and subquery has a bracket.
            yield f"{heads.get(action.tokens[0].key, 'SELECT')} {action.without_first(1).text}"


def _column_words(write: Node) -> Iterator[str]:
    for node in tree.walk(write):
        if node.get("class") in ("STAR", "POSITIONAL_REFERENCE"):
            yield ANY_COLUMN
        elif "class" in node:
            yield from map(fold, tree.reference_of(node))
