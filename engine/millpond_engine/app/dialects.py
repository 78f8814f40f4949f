"""Translates a client's statements from the dialect that it writes into DuckDB's SQL."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeVar

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.lexed import lex
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.decimals import WIDE_DECIMAL
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.parameters import mentions
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.pipeline.dumps import read_dumped_note
from millpond_dialect.pipeline.nodes import Definition, NoCache, Original, RedefinePlainView
from millpond_dialect.pipeline.view_notes import NOTE_NAME, ViewNote
from millpond_dialect.postgres.declared import JSONB, is_jsonb
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.app.file_reads import reads_files
from millpond_engine.app.plain_views import follow_in_temporary_views
from millpond_engine.app.results import jsonb_types, postgres_results
from millpond_engine.app.translators import called_macros, relation_columns, statement_translator
from millpond_engine.codecs.pgtypes import BY_NAME, BY_OID
from millpond_engine.codecs.rows import Presentation, Results
from millpond_engine.codecs.table import codec_for_oid
from millpond_engine.commands.dispatch import Dispatcher
from millpond_engine.commands.writes.retyping import refuse_retyping
from millpond_engine.commands.writes.upserts import with_named_keys
from millpond_engine.duck.errors import translate
from millpond_engine.duck.results import Values, by_number
from millpond_engine.model.names import Name
from millpond_engine.query.analysis.views import read_view
from millpond_engine.query.postgres.nodes import Unreadable
from millpond_engine.query.postgres.queries import SPELLED_OUT
from millpond_engine.query.postgres.statements import StatementTranslator
from millpond_engine.query.postgres.templates import COMPARISONS, template_of
from millpond_engine.query.postgres.types import Columns, Describe, ParameterCheck
from millpond_engine.store.schema_cache import SchemaCache
from millpond_engine.store.transactor import Transactor

T = TypeVar("T")

_LONGEST_CACHED = 16_384
_JSONB = BY_NAME["jsonb"]
_PARAMETER_TYPES = {BY_NAME["numeric"].oid: WIDE_DECIMAL, _JSONB.oid: JSONB}
_CONSTANTS = re.compile(r"'[^']*'|\b\d+\b")


class Translated(NamedTuple):
    """A statement as DuckDB is to run it, with the OIDs that DuckDB's types do not tell, by position and by number.

    `check_values` raises an error for values of its parameters with which it would give another answer.
    """

    statement: Statement
    column_types: dict[int, int]
    parameter_types: dict[int, int]
    presentation: Presentation | None = None
    check_values: Callable[[Values], None] | None = None


class Dialects:
    """One session's translations. They depend on the types of columns, so they are cached until DDL commits."""

    def __init__(self, dispatcher: Dispatcher, transactor: Transactor) -> None:
        self._dispatcher, self._transactor = dispatcher, transactor
        self._statements: SchemaCache[Hashable, Translated] = SchemaCache(limit=512)
        self._templates: SchemaCache[Hashable, Translated | Literal[False]] = SchemaCache(limit=512)
        self._has_jsonb: SchemaCache[Hashable, bool] = SchemaCache()
        self._columns: SchemaCache[Hashable, Columns] = SchemaCache(limit=512)
        self._known_results: SchemaCache[Hashable, Results] = SchemaCache(limit=512)
        self._parameters: SchemaCache[Hashable, dict[int, str]] = SchemaCache(limit=512)
        self._views_followed: SchemaCache[None, bool] = SchemaCache()
        self._has_views = False

    def follow_temporary_views(self, statement: Statement) -> None:
        """Translate the session's temporary views again, if a statement may read one and DDL has run since."""
        transactor = self._transactor
        if not self._has_views or statement.words.isdisjoint(transactor.db.temporary_names):
            return
        if transactor.transaction:
            transactor.transaction.require_usable()

        def follow() -> bool:
            follow_in_temporary_views(transactor)
            return True

        try:
            self._views_followed.get(transactor, None, follow)
        except duckdb.Error as error:
            raise translate(error) from error

    def translate(self, statement: Statement, declared: Sequence[int], *, is_postgres: bool) -> Translated:
        """Return the statement that DuckDB is to run. `declared` has the OIDs of its parameters.

        Unless `is_postgres`, only the functions and operators that DuckDB lacks are replaced.
        """
        if is_postgres and statement.command == "ALTER TABLE":
            refuse_retyping(self._transactor, statement)
        find = partial(self._translate, statement, declared, is_postgres, self._describe)
        if len(statement.text) > _LONGEST_CACHED or self._may_read_files(statement):
            return find()
        key = statement.text, tuple(declared), is_postgres, self._transactor.db.settings.context
        return self._statements.get(
            self._transactor, key, lambda: (is_postgres and self._from_template(statement, declared)) or find()
        )

    def _from_template(self, statement: Statement, declared: Sequence[int]) -> Translated | None:
        """Return the translation from PostgreSQL's SQL by way of the statement's template, if that can be done."""
        if (template := template_of(statement)) is None:
            return None

        def find() -> Translated | Literal[False]:
            try:
                found = self._translate(classify(template.text), declared, True, self._describe)
            except SqlError as error:
                if error.state is State.QUERY_CANCELED:
                    raise
                return False  # The statement itself reports what is wrong, with the right position.
            return template.survives_in(found.statement.text) and found

        key = template.text, tuple(declared), self._transactor.db.settings.context
        if not (found := self._templates.get(self._transactor, key, find)):
            return None
        text = template.filled(found.statement.text)
        return found._replace(statement=statement if text == statement.text else classify(text))

    def translate_catalog_query(self, statement: Statement, declared: Sequence[int]) -> Translated:
        """Translate from PostgreSQL's SQL a query that reads only the catalog.

        The catalog's types never change, so all sessions share them, and the translation.
        """
        if len(statement.text) > _LONGEST_CACHED or called_macros(self._transactor, statement):
            return self.translate(statement, declared, is_postgres=True)

        def describe(query: str) -> Columns:
            return _shared(query, partial(self._describe, query))

        return _shared((statement.text, *declared), partial(self._translate, statement, declared, True, describe))

    def translate_again(self, definition: Definition) -> Definition:
        """Return a view's definition with the originals of its parts translated for the types that columns have now."""

        def translator(original: Original, statement: Statement) -> StatementTranslator:
            return statement_translator(self._transactor, statement, self._describe, original.is_postgres)

        if original := definition.original:
            query = classify(original.text)
            definition = replace(definition, query=translator(original, query).translate(query))
        expectations = []
        for each in definition.expectations:
            expression = each.expression
            if original := each.original:
                text = original.text
                expression = translator(original, classify(f"SELECT {text}")).expectation(text, definition)
            expectations.append(replace(each, expression=expression))
        return replace(definition, expectations=tuple(expectations))

    def execute(self, statement: Statement, *, is_postgres: bool) -> Translated:
        """Return an EXECUTE with its arguments translated, and how to send its prepared statement's result."""
        prepare = self._transactor.db.prepared.get(statement.prepared_name or "")
        if prepare is None or not (is_postgres or JSONB in prepare.text or self.meets_jsonb(prepare)):
            return Translated(statement, {}, {})
        body = classify(prepare.text[next(token.end for token in prepare.tokens if token.key == "as") :])
        types, presentation = self._results(body, {}, is_postgres=is_postgres, has_jsonb=True)
        if is_postgres:
            translator = statement_translator(self._transactor, statement, self._describe, is_postgres)
            statement = classify(translator.arguments(statement, self._parameter_types(body)))
        return Translated(statement, types, {}, presentation)

    def copied_results(self, query: Statement) -> Results:
        """Return how a COPY in PostgreSQL's dialect is to write the columns of its query, which is translated."""
        return self._results(query, {}, is_postgres=True, has_jsonb=False)

    def _parameter_types(self, statement: Statement) -> dict[int, str]:
        def find() -> dict[int, str]:
            try:
                parameters = self._dispatcher.describe(self._transactor, statement, None).parameters
            except SqlError:
                return {}
            return {int(name): str(type_) for name, type_ in parameters if name.isdecimal() and type_}

        return self._parameters.get(self._transactor, (statement.text, self._transactor.db.settings.context), find)

    def meets_jsonb(self, statement: Statement) -> bool:
        """Return whether a statement names a table or a view that has a jsonb column."""
        transactor = self._transactor
        if len(statement.text) > _LONGEST_CACHED:
            return self._meets_jsonb(statement)
        key = _without_constants(statement.text), statement.words, transactor.db.settings.context.search_path
        return self._has_jsonb.get(transactor, key, partial(self._meets_jsonb, statement))

    def _meets_jsonb(self, statement: Statement) -> bool:
        names = [*(each.parts for each in statement.reads if each.names), *(each.name for each in statement.writes)]
        return any(is_jsonb(column.declared) for name in names for column in relation_columns(self._transactor, name))

    def jsonb_columns(self, view: Name) -> list[int]:
        """Return the positions of a view's jsonb columns, from 0."""
        return [
            position
            for position, column in enumerate(relation_columns(self._transactor, view.key))
            if is_jsonb(column.declared)
        ]

    def must_keep_settings(self, statement: Statement) -> bool:
        """Return whether a statement defines a plain view with settings, or a dump's note, to write into its query."""
        is_view = statement.command == "CREATE VIEW" or isinstance(statement.pipeline, RedefinePlainView)
        chosen = self._transactor.db.settings.chosen
        return is_view and bool(chosen.keys() & SPELLED_OUT or read_dumped_note(statement.text))

    def view_note(self, view: Name) -> ViewNote | None:
        """Return what was typed for a plain view, with the names that it gives its columns, if that is kept."""
        found = read_view(self._transactor.db.connection, view)
        if not (found and found.note and found.column_names):
            return found.note if found else None
        names = ", ".join(map(quote_name, found.column_names))
        return found.note._replace(text=f"SELECT * FROM ({found.note.text}\n) AS named({names})")

    def _spelled_out(self, statement: Statement) -> dict[str, str]:
        db = self._transactor.db
        names = db.settings.chosen.keys() & SPELLED_OUT if self.must_keep_settings(statement) else ()
        return {x: str(db.query(f"SELECT system.main.current_setting({quote_text(x)})")[0][0]).upper() for x in names}

    def _may_read_files(self, statement: Statement) -> bool:
        """Return whether the types may come from a file, a lake or a target, which can change without DDL."""
        is_remote = not statement.words.isdisjoint(self._dispatcher.remotes.words)
        return is_remote or reads_files(self._transactor, statement)

    def _translate(
        self, statement: Statement, declared: Sequence[int], is_postgres: bool, describe: Describe
    ) -> Translated:
        types = {
            str(number): _PARAMETER_TYPES.get(oid) or str(codec_for_oid(oid).type)
            for number, oid in enumerate(declared, 1)
            if oid in BY_OID and oid != BY_NAME["unknown"].oid
        }
        try:
            spelled_out = self._spelled_out(statement)
            translator = statement_translator(self._transactor, statement, describe, is_postgres, spelled_out, types)
            text = translator.translate(with_named_keys(self._transactor, statement))
            self._has_views |= NOTE_NAME in text
            result = statement if text == statement.text else classify(text)
            has_jsonb = JSONB in text or _JSONB.oid in declared or self._meets_jsonb(statement)
            is_shown = is_postgres and describe == self._describe
            columns, presentation = self._results(result, types, is_postgres=is_shown, has_jsonb=has_jsonb)
            stored = self._dispatcher.assignments.jsonb_parameters(self._transactor, result) if has_jsonb else set()
            parameters = dict.fromkeys(translator.scope.jsonb_parameters | stored, _JSONB.oid)
            checks = translator.scope.parameter_checks
            return Translated(result, columns, parameters, presentation, partial(_check, checks) if checks else None)
        except (duckdb.Error, SqlError) as exception:
            error = translate(exception)
            if not is_postgres and (error.state is State.SYNTAX_ERROR or isinstance(error, Unreadable)):
                return Translated(statement, {}, {})  # DuckDB will run it, or report the error with its position.
            raise error from exception

    def _results(
        self, statement: Statement, types: Mapping[str, str], *, is_postgres: bool, has_jsonb: bool
    ) -> Results:
        """Return how to send the columns of a query, or of a RETURNING clause."""
        text = statement.pipeline.text if isinstance(statement.pipeline, NoCache) else statement.text
        if (write := statement.dml) and write.returning:
            text = f"{write.ctes.text} SELECT {write.returning.without_first(1).text} FROM {write.target.span.text}"
        elif statement.command != "SELECT":
            return Results({})
        if not (is_postgres or has_jsonb):
            return Results({})
        find = partial(self._find_results, text, types, is_postgres, has_jsonb)
        if len(text) > _LONGEST_CACHED or self._may_read_files(statement):
            return find()
        key = _without_compared(text), *types.items(), is_postgres, has_jsonb, self._transactor.db.settings.context
        return self._known_results.get(self._transactor, key, find)

    def _find_results(self, text: str, types: Mapping[str, str], is_postgres: bool, has_jsonb: bool) -> Results:
        tokens = lex(text).tokens
        # Only the types matter, and a parameter that has none would keep the binder from giving any.
        typed = (each.replaced(tokens, _standing_for(types.get(str(each.number)))) for each in mentions(tokens))
        text = apply_edits(text, typed)
        try:
            columns = self._describe(text)
        except SqlError:
            return Results({})
        found = postgres_results(self._transactor, text, columns) if is_postgres else Results({})
        return found._replace(types=found.types | jsonb_types(self._transactor, text, columns)) if has_jsonb else found

    def _describe(self, query: str) -> Columns:
        statement = classify(query)

        def find() -> Columns:
            signature = self._dispatcher.describe(self._transactor, statement, None)
            return list(zip(signature.names, map(str, signature.types), strict=True))

        if self._may_read_files(statement):
            return find()
        return self._columns.get(self._transactor, (query, self._transactor.db.settings.context.search_path), find)


def _check(checks: Sequence[ParameterCheck], values: Values) -> None:
    for number, check in checks:
        value = by_number(values).get(number)
        if isinstance(text := value.object if isinstance(value, duckdb.Value) else value, str):
            check(text)


def _shared(key: Hashable, find: Callable[[], T]) -> T:
    """Return an answer about the catalog's types, which only the first session to ask has to find."""
    if not (found := _place_for(key)):
        found.append(find())
    answer: T = found[0]
    return answer


@lru_cache(4096)
def _place_for(key: Hashable) -> list[Any]:
    return []


@lru_cache(1024)
def _without_constants(text: str) -> str:
    """Return a key that statements share if they differ only in their constants, and so name the same relations."""
    return _CONSTANTS.sub("", text)


def _without_compared(text: str) -> str:
    """Return a query's text without the constants that it compares with, which do not change its columns."""
    pairs = pairwise(lex(text).tokens)
    compared = (x for sign, x in pairs if sign.key in COMPARISONS and x.kind in (TokenKind.STRING, TokenKind.NUMBER))
    return apply_edits(text, (Edit(each.start, each.end, "") for each in compared))


def _standing_for(type_name: str | None) -> str:
    return f"CAST(NULL AS {type_name})" if type_name else "NULL"
