"""Finds the queries and expressions in a statement, and replaces each with its translation.

The rest of the text stays as it was typed, and so does any part that its translation would not change.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.lexed import lex
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.dml import nodes as dml
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import QUERY_WORDS
from millpond_dialect.names import Parts
from millpond_dialect.pipeline import nodes as pipeline
from millpond_dialect.pipeline.dumps import is_in_dumped_expression, read_dumped_note
from millpond_dialect.pipeline.view_notes import ViewNote
from millpond_dialect.postgres.columns import altered_columns, column_definitions, starts_default
from millpond_dialect.postgres.likes import read_likes
from millpond_dialect.quoting import quote_name
from millpond_engine.duck.parsing import parse_only
from millpond_engine.query.postgres.casts import assigned
from millpond_engine.query.postgres.clauses import (
    AFTER_DEFAULT,
    bracketed,
    default_value,
    outer_indexes,
    split,
    until,
    whole_span,
)
from millpond_engine.query.postgres.markers import keyword_names, with_folded_names, with_markers
from millpond_engine.query.postgres.nodes import Unreadable, parse_query, unsupported
from millpond_engine.query.postgres.queries import Translator
from millpond_engine.query.postgres.types import OPAQUE, Columns, Scope, untyped
from millpond_engine.query.postgres.views import with_note
from millpond_engine.query.postgres.writes import WriteTranslator, expression_edits
from millpond_engine.query.syntax import make, parser
from millpond_engine.query.syntax.tree import Node

_WRITES = ("INSERT", "UPDATE", "DELETE", "MERGE")
_DEFINITIONS = ("CREATE TABLE", "ALTER TABLE", "CREATE VIEW", "CREATE INDEX")
_ANY_VIEW = "CREATE VIEW v AS "
_AFTER_QUERY = (["with", "data"], ["with", "no", "data"])
_STATEMENT_WORDS = (QUERY_WORDS - {"("}) | {"insert", "update", "delete", "merge", "create"}


@dataclass(frozen=True)
class StatementTranslator:
    """Translates statements, whose names are looked up in `scope`.

    `stored_columns` returns the names of a table's columns that are not generated. `schemas` are those of the search
    path. `reads_files` returns whether a query's types may change without DDL.
    """

    translator: Translator
    scope: Scope
    stored_columns: Callable[[Parts], list[str]]
    schemas: list[str]
    reads_files: Callable[[Statement], bool]

    def translate(self, statement: Statement) -> str:
        """Return the text that DuckDB is to run."""
        if statement.pipeline:
            return self._pipeline(statement)
        if statement.command not in ("SELECT", "EXPLAIN", "COPY", *_WRITES, *_DEFINITIONS):
            return statement.text
        is_postgres, text = self.translator.is_postgres, statement.text
        if statement.command in ("EXPLAIN", "COPY"):
            edits = list(self._inner_statement(statement))
            if is_postgres and statement.command == "COPY" and statement.tokens[1:] and statement.tokens[1].key != "(":
                edits += keyword_names(until(whole_span(statement), "from", "to").tokens)
            return apply_edits(text, edits)
        if is_postgres and (statement.command not in _WRITES or "returning" in statement.words):
            text = with_folded_names(text)
        marked = classify(with_markers(text, is_postgres=is_postgres))
        if statement.command == "SELECT":
            return self._query(marked.text, self.scope)
        return apply_edits(marked.text, self._write(marked) if marked.command in _WRITES else self._definition(marked))

    def arguments(self, execute: Statement, types: Mapping[int, str]) -> str:
        """Return an EXECUTE with its arguments translated, for parameters that have these types by number."""
        whole = whole_span(classify(with_markers(execute.text, is_postgres=True)))
        listed = split(bracketed(whole, 2)) if whole.stop > 2 and whole.tokens[2].key == "(" else ()
        edits = [
            edit
            for number, span in enumerate(listed, 1)
            if until(span, ":=", "=>").stop == span.stop
            for edit in expression_edits(self.translator, span, self.scope, types.get(number, OPAQUE))
        ]
        return apply_edits(whole.whole.text, edits)

    def marked_query(self, text: str) -> str:
        """Return the translation of a plain view's query that already has its markers, as that in its note has."""
        checks_types = self.translator.is_postgres and self.reads_files(classify(text))
        return replace(self, translator=replace(self.translator, checks_types=checks_types))._query(text, self.scope)

    def expectation(self, text: str, view: pipeline.Definition) -> str:
        """Return the translation of a condition on the rows of a view, whose query is already translated."""
        return self._condition(text, self.scope.inner(_view_rows(view.query, view.columns)))

    def _query(self, text: str, scope: Scope) -> str:
        query = parse_query(text)
        translated = untyped(self.translator.query(query, scope))
        return text if translated == query else parser.render(translated)

    def _plain_view(self, text: str) -> str:
        """Translate a plain view's query. If that depends on the types that it reads, note what was typed."""
        asked = []

        def describe(query: str) -> Columns:
            asked.append(query)
            return self.scope.describe(query)

        translator = self.translator
        translation = replace(self, scope=replace(self.scope, describe=describe)).marked_query(text)
        if not (asked and lex(text).reads and (translator.is_postgres or translation != text)):
            return translation
        return with_note(translation, ViewNote(text, translator.is_postgres, {**translator.spelled_out}, self.schemas))

    def _inner_statement(self, statement: Statement) -> Iterator[Edit]:
        """Translate the statement after EXPLAIN, or the one in the brackets of COPY."""
        whole = whole_span(statement)
        if statement.command == "EXPLAIN":
            start = next(
                (index for index in outer_indexes(whole) if statement.tokens[index].key in _STATEMENT_WORDS), None
            )
            inner = None if start is None else Span(whole.whole, start, whole.stop)
        else:
            inner = bracketed(whole, 1) if whole.stop > 1 and statement.tokens[1].key == "(" else None
        if inner:
            yield inner.replaced_by(self.translate(classify(inner.text)))

    def _write(self, statement: Statement) -> Iterator[Edit]:
        if (write := statement.lexed.whole_dml) is None:
            parse_only(statement.text)
            raise Unreadable
        stored = self.stored_columns(write.target.name) if isinstance(write, dml.Insert | dml.Merge) else []
        return WriteTranslator(self.translator, write, stored).edits(self.scope)

    def _definition(self, statement: Statement) -> Iterator[Edit]:
        """Translate the query of a table or view, or else the expressions in a table's or an index's definition."""
        whole, tokens = whole_span(statement), statement.tokens
        start = next((index + 1 for index in outer_indexes(whole) if tokens[index].key == "as"), whole.stop)
        if statement.command in ("CREATE TABLE", "CREATE VIEW") and start < whole.stop:
            keys = [token.key for token in whole.tokens]
            stop = whole.stop - next((len(end) for end in _AFTER_QUERY if keys[-len(end) :] == end), 0)
            query = Span(whole.whole, start, stop)
            is_view = statement.command == "CREATE VIEW"
            if is_view and (note := read_dumped_note(statement.text)):
                text = with_note(self._query(query.text, self.scope), note)
            else:
                text = self._plain_view(query.text) if is_view else self._query(query.text, self.scope)
            if text != query.text:
                yield query.replaced_by(f" {text}")
        elif statement.writes:
            spans = [
                span
                for span in _stored_expressions(statement)
                if span and not any(is_in_dumped_expression(statement.text, each.start) for each in span.tokens[:2])
            ]
            scope = self.scope.inner(_defined_table(statement)) if spans else self.scope
            for span in spans:
                stored_as = _altered_default(statement, span, scope)
                yield from expression_edits(self.translator, span, scope, stored_as, is_in_table=True)
            if self.translator.is_postgres and "using" not in statement.words:
                yield from self._conversions_to_text(statement)

    def _conversions_to_text(self, alter: Statement) -> Iterator[Edit]:
        """Give a USING to each column that becomes text, if DuckDB would spell its values otherwise."""
        whole = whole_span(alter)
        for name, index in altered_columns(alter.tokens):
            declared = until(Span(whole.whole, index or whole.stop, whole.stop), ",")
            if (
                any(token.key in ("text", "varchar", "bpchar") for token in declared.tokens)
                and "[" not in declared.text
            ):
                column = make.column(name)
                value = untyped(assigned(column, "VARCHAR", self.scope.inner(_defined_table(alter)), only_bytes=False))
                if value != untyped(column):
                    end = declared.tokens[-1].end
                    yield Edit(end, end, f" USING {parser.render_expression(value)}")

    def _pipeline(self, statement: Statement) -> str:
        """Translate the query and the expectations of a view's definition."""
        text, query, source = statement.text, "", None
        columns: Sequence[pipeline.DeclaredColumn] = ()
        match statement.pipeline:
            case pipeline.CreateView(definition=view) | pipeline.ExplainCreate(pipeline.CreateView(definition=view)):
                query, columns = view.query, view.columns
            case pipeline.RedefinePlainView(query=query) | pipeline.AlterView(alteration=pipeline.SetQuery(query)):
                pass
            case pipeline.NoCache(text=query):
                pass
            case pipeline.AlterView(name=name, alteration=pipeline.AddExpectation()):
                source = make.table(name)
        if query:
            before, found, after = text.rpartition(query)
            if not found:
                raise unsupported("this definition")
            if isinstance(statement.pipeline, pipeline.RedefinePlainView):
                query = self.translate(classify(_ANY_VIEW + query))[len(_ANY_VIEW) :]
            else:
                query = self.translate(classify(query))
            text = before + query + after
            source = _view_rows(query, columns) if "expect" in statement.words else None
        if source is None:
            return text
        whole, scope = whole_span(classify(text)), self.scope.inner(source)
        starts = [index + 1 for index, token in enumerate(whole.tokens[:-1]) if token.key == "expect"]
        conditions = [bracketed(whole, index) for index in starts if whole.tokens[index].key == "("]
        return apply_edits(text, (each.replaced_by(self._condition(each.text, scope)) for each in conditions if each))

    def _condition(self, text: str, scope: Scope) -> str:
        marked = whole_span(classify(f"SELECT {with_markers(text, is_postgres=self.translator.is_postgres)}"))
        edits = expression_edits(self.translator, marked.without_first(1), scope)
        return apply_edits(marked.whole.text, edits).removeprefix("SELECT ")


def _view_rows(query: str, columns: Sequence[pipeline.DeclaredColumn]) -> Node:
    """Return a FROM item with the columns of a view, under the names and types that its definition declares."""
    rows = make.subquery(parse_query(query)) | {"alias": "given", "column_name_alias": [x.name for x in columns]}
    casts = ", ".join(f"{quote_name(x.name)}::{x.type} AS {quote_name(x.name)}" for x in columns if x.type)
    return make.subquery(parse_query(f"SELECT * REPLACE ({casts})") | {"from_table": rows}) if casts else rows


def _altered_default(statement: Statement, span: Span, scope: Scope) -> str:
    """Return the type of the column, if the span is the value of `ALTER COLUMN name SET DEFAULT`."""
    before = statement.tokens[span.start - 3 : span.start]
    is_default = [token.key for token in before[1:]] == ["set", "default"]
    return (is_default and scope.own_column("", before[0].folded)) or OPAQUE


def _stored_expressions(statement: Statement) -> Iterator[Span]:
    """Yield the checks, generated columns, defaults and conversions of a table, or the expressions of an index."""
    whole, tokens = whole_span(statement), statement.tokens
    if statement.command == "CREATE INDEX":
        for opening in [index for index in outer_indexes(whole) if tokens[index].key == "("][:1]:
            keys = split(bracketed(whole, opening))
            yield from (key for key in keys if key and tokens[key.stop - 1].key == ")")
        return
    done = 0
    for index, token in enumerate(tokens[: whole.stop - 1]):
        if index < done:
            continue
        if token.key in ("check", "as") and tokens[index + 1].key == "(":
            span = bracketed(whole, index + 1)
        elif starts_default(tokens, index) or (
            token.key == "using" and "type" in statement.words and statement.command == "ALTER TABLE"
        ):
            rest = Span(whole.whole, index + 1, whole.stop)
            span = default_value(rest) if token.key == "default" else until(rest, ",", ")")
        else:
            continue
        done = span.stop
        yield span


def _defined_table(statement: Statement) -> Node:
    """Return a FROM item with the columns of the table that a statement creates or alters."""
    if statement.command != "CREATE TABLE":
        return make.table(statement.writes[0].name)
    tokens, columns = statement.tokens, ["NULL"]
    for column in column_definitions(statement.text, tokens):
        rest = Span(statement.cursor(), column.start + 1, column.stop)
        if declared := until(rest, *AFTER_DEFAULT, "default", "as"):
            is_serial = "serial" in declared.tokens[0].key
            columns.append(
                f"CAST(NULL AS {'BIGINT' if is_serial else declared.text}) AS {quote_name(tokens[column.start].value)}"
            )
    sources = ", ".join(quote_name(*like.source) for like in read_likes(statement.cursor()))
    copied = f", * FROM {sources}" if sources else ""
    return make.subquery(parse_query(f"SELECT {', '.join(columns)}{copied}"))
