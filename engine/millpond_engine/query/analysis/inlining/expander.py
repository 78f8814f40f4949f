"""Inlines plain views and macros and qualifies every name, noting each source on the way.

With `CREATE VIEW big AS FROM t WHERE a > 9` and `CREATE MACRO twice(x) AS x * 2`,

    SELECT twice(a) AS b FROM big

becomes

    SELECT a * 2 AS b FROM (SELECT * FROM db.main.t WHERE a > 9) AS big
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import fold, quote_name
from millpond_engine.duck.resolution import (
    SYSTEM,
    SearchPath,
    describe,
    relation_kind,
    search_path,
    split_names,
    table_columns,
)
from millpond_engine.model.lakes import LakeName
from millpond_engine.model.names import USER_FUNCTIONS, Name
from millpond_engine.query.analysis.columns.usage import SOURCE, Usage
from millpond_engine.query.analysis.files import scans
from millpond_engine.query.analysis.inlining import macros
from millpond_engine.query.analysis.inlining.findings import Findings, refusal
from millpond_engine.query.analysis.inlining.lookup import Lookup
from millpond_engine.query.analysis.inlining.qualifiers import RESOLVED, qualify_references, shorten_references
from millpond_engine.query.analysis.model import FileTypes, Routine
from millpond_engine.query.analysis.views import read_view
from millpond_engine.query.function_dependencies import TEXT_RUNNERS
from millpond_engine.query.syntax import make, parser, tree
from millpond_engine.query.syntax.functions import CLOCK_WORDS, PURE_TABLE_FUNCTIONS, builtin
from millpond_engine.query.syntax.meaning.stars import stars_in
from millpond_engine.query.syntax.tree import Node

_MAX_DEPTH = 48
_READING_QUERIES = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE")
_REFUSED_FUNCTIONS = {"getvariable": "a variable", "pipeline_fires": "pipeline_fires()"}


@dataclass(frozen=True)
class _Context:
    """A position in a query. `depth` counts the views and macros around it, and `items` is the nearest FROM clause."""

    path: SearchPath
    ctes: frozenset[str] = frozenset()
    items: tuple[Node, ...] = ()
    depth: int = 0


def expand(
    connection: DuckDBPyConnection, root: Node, *, skip_temporary: bool, file_types: FileTypes | None = None
) -> Findings:
    """Inline the tree's views and macros in place, and return what was found in it."""
    expander = _Expander(connection, skip_temporary, file_types)
    expander.visit(root, _Context(search_path(connection)))
    return expander.found


class _Expander:
    def __init__(self, connection: DuckDBPyConnection, skip_temporary: bool, file_types: FileTypes | None) -> None:
        self.connection = connection
        self.file_types = file_types
        self.found = Findings()
        self.lookup = Lookup(connection, self.found, skip_temporary)
        self.edits = 0

    def visit(self, node: Node, context: _Context) -> None:
        if node.get("sample"):
            self.found.volatile.append("SAMPLE")
        if tree.is_query(node):
            self._query(node, context)
        elif handler := _HANDLERS.get(tree.kind_of(node)):
            handler(self, node, context)
        else:
            self._children(node, context)

    def _children(self, node: Node, context: _Context) -> None:
        for child in list(tree.children(node)):
            self.visit(child, context)

    def _query(self, query: Node, context: _Context) -> None:
        if query["type"] not in _READING_QUERIES:
            raise refusal("a statement that writes")
        for cte in tree.ctes_of(query):
            self._children(cte["value"], context)
            context = replace(context, ctes=context.ctes | {fold(cte["key"])})
        rest = {key: value for key, value in query.items() if key not in ("cte_map", "from_table", "select_list")}
        if query["type"] == "RECURSIVE_CTE_NODE":
            self.visit(rest.pop("left"), context)
            context = replace(context, ctes=context.ctes | {fold(query["cte_name"])})
        elif query["type"] == "SELECT_NODE":
            context = replace(context, items=tuple(tree.from_items(query["from_table"])))
            self.visit(query["from_table"], context)
            for output in query["select_list"]:
                self._output(output, context)
            shorten_references(query)
        self._children(rest, context)

    def _output(self, expression: Node, context: _Context) -> None:
        """Visit a select item. If its text changes and it has no alias, its old text becomes one, to keep its name."""
        if expression["alias"] or expression["class"] in ("COLUMN_REF", "STAR"):
            return self.visit(expression, context)
        typed, edits = tree.copy(expression), self.edits
        self.visit(expression, context)
        if self.edits != edits and not stars_in(typed):
            with suppress(parser.TooDeep):  # The whole query is then too deep, which is reported.
                expression["alias"] = parser.render_expression(typed)
        return None

    def _column(self, node: Node, context: _Context) -> None:
        name = fold(node["column_names"][-1])
        is_function = (name in CLOCK_WORDS or name in USER_FUNCTIONS) and len(node["column_names"]) == 1
        is_special = name == "rowid" or is_function
        if is_special and not any(SOURCE in item and item[SOURCE].has(name) for item in context.items):
            self.found.volatile.append(name)

    def _parameter(self, node: Node, context: _Context) -> None:
        self.found.has_parameters = True

    def _type(self, node: Node, context: _Context) -> None:
        if name := self.lookup.user_type(tree.path_of(node), context.path):
            self._qualify(node, name)
        self._children(node, context)

    def _show(self, node: Node, context: _Context) -> None:
        self.found.opaque.append("SUMMARIZE" if node["show_type"] == "SUMMARY" else "DESCRIBE or SHOW")
        self._children(node, context)

    def _function(self, node: Node, context: _Context) -> None:
        function = _function_name(node)
        if macro := self.lookup.macro(node, context.path, is_table=False):
            body = self._instantiate(node, *macro, context, is_table=False)
            if body is not None and node["class"] == "FUNCTION":
                return tree.become(node, body | {"alias": node["alias"]})
            self.found.not_inlined(macro[0])
        elif builtin(self.connection, function).volatile or (function == "age" and len(node["arguments"]) == 1):
            self.found.volatile.append(f"{function}()")
        return self._children(node, context)

    def _instantiate(
        self, call: Node, name: Name, overloads: list[macros.Overload], context: _Context, is_table: bool
    ) -> Node | None:
        """Return the expanded body of the overload that is called. If that is unclear, the sources of all of them
        count.
        """
        self.found.routines[name] = Routine("macro", ", ".join(map(str, overloads)))
        bodies = []
        for overload in [each for each in overloads if each.accepts(call)] or overloads:
            has_scopes = "SELECT " in overload.body or "lambda " in overload.body
            arguments = qualify_references(call, context.items) if has_scopes and not is_table else call
            self.found.doubtful |= has_scopes and not is_table and tree.contains(call, "COLUMN_REF")
            bodies.append(self._nested(overload.instantiate(self.connection, arguments, is_table), context, str(name)))
        return bodies[0] if len(bodies) == 1 else None

    def _nested(self, body: Node | None, context: _Context, origin: str) -> Node | None:
        self.edits += 1
        if body is None or context.depth > _MAX_DEPTH:
            self.found.unreadable(origin)
            return None
        self.visit(body, replace(context, depth=context.depth + 1))
        return body

    def _qualify(self, node: Node, name: Name) -> None:
        self.edits += 1
        tree.set_path(node, (name.database, name.schema, name.name))

    def _table(self, node: Node, context: _Context) -> None:
        path = tree.path_of(node)
        if fold(path[-1]) in context.ctes and [fold(part) for part in path[:-1]] in ([], ["recurring"]):
            return None
        if table := LakeName.of_view(path[-1]):
            node[SOURCE] = Usage(describe(self.connection, f"FROM {table.view.sql}"))
            # Names that are given by position go to other columns when one is added or dropped.
            node[SOURCE].whole = bool(node["column_name_alias"])
            self.found.lakes.setdefault(table, []).append(node[SOURCE])
            return self._qualify(node, table.view)
        name = self.lookup.relation(path, context.path)
        if name is None:
            return self._file(node, ".".join(path), context)
        self._qualify(node, name)
        if not node["alias"]:
            node[RESOLVED] = name
        if relation_kind(self.connection, name) == "view":
            self._view(node, name, context)
        elif node.get("at_clause") or not self.lookup.is_native(name):
            self.found.opaque.append(str(name))
        else:
            node[SOURCE] = Usage(table_columns(self.connection, name))
            self.found.tables.setdefault(name, []).append(node[SOURCE])
        return None

    def _view(self, node: Node, name: Name, context: _Context) -> None:
        view = None if name.key[0] == SYSTEM or not self.lookup.is_native(name) else read_view(self.connection, name)
        if view is None:
            return self.found.opaque.append(str(name))
        self.found.routines[view.name] = Routine("view", view.definition)
        inner = _Context(context.path.inside(name), depth=context.depth)
        if query := self._nested(parser.parse(self.connection, view.query), inner, str(name)):
            tree.become_subquery(node, query, tree.alias_of(node), view.column_names)
        return None

    def _file(self, node: Node, path: str, context: _Context) -> None:
        reader = scans.reader_call(self.connection, path)
        if reader is None:
            return self.found.unreadable(path)
        self.edits += 1
        tree.become(node, reader | {key: node[key] for key in ("alias", "column_name_alias", "sample") if node[key]})
        return self._table_function(node, context)

    def _table_function(self, node: Node, context: _Context) -> None:
        call = node["function"]
        function = _function_name(call)
        if macro := self.lookup.macro(call, context.path, is_table=True):
            query = self._instantiate(call, *macro, context, is_table=True)
            if query is not None and node["with_ordinality"] == "WITHOUT_ORDINALITY":
                return tree.become_subquery(node, query, node["alias"])
            return self.found.not_inlined(macro[0])
        volatile = len(self.found.volatile)
        self._children(call, context)
        is_constant = volatile == len(self.found.volatile)
        if function in TEXT_RUNNERS:
            if query := self._nested(self._query_of(function, call), context, f"{function}()"):
                tree.become_subquery(node, query, node["alias"])
        elif scans.FILE_READERS.fullmatch(function) and is_constant:
            self._scan(node)
        elif function not in PURE_TABLE_FUNCTIONS:
            self.found.opaque.append(f"{function}()")
        return None

    def _scan(self, node: Node) -> None:
        if scan := scans.describe_scan(self.connection, node["function"], self.file_types):
            node[SOURCE] = Usage(scan.columns)
            if scan.has_untidy_lines:
                node["function"] = scans.for_any_line_ending(self.connection, node["function"])
            self.found.scans.append((node, scan))
        else:
            self.found.opaque.append(f"{_function_name(node['function'])}() of remote or computed paths")

    def _query_of(self, function: str, call: Node) -> Node | None:
        first, *others = tree.arguments_of(call) or [make.call("error")]
        texts = scans.constant_texts(self.connection, first)
        if not texts or function == "query":
            return parser.parse(self.connection, texts[0]) if texts else None
        by_name = any(other.get("literal", {}).get("text") == "true" for other in others)
        selects = [f"FROM {quote_name(*parts)}" for text in texts for parts in split_names(text)]
        return parser.parse(self.connection, (" UNION ALL BY NAME " if by_name else " UNION ALL ").join(selects))


_HANDLERS = {
    "BASE_TABLE": _Expander._table,
    "TABLE_FUNCTION": _Expander._table_function,
    "SHOW_REF": _Expander._show,
    "COLUMN_REF": _Expander._column,
    "FUNCTION": _Expander._function,
    "WINDOW": _Expander._function,
    "PARAMETER": _Expander._parameter,
    "TYPE": _Expander._type,
}


def _function_name(call: Node) -> str:
    function = tree.function_of(call)
    if function in _REFUSED_FUNCTIONS:
        raise refusal(_REFUSED_FUNCTIONS[function])
    return function
