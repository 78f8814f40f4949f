"""Turning the text of one statement into a `Statement`."""

from dataclasses import replace

from millpond_dialect.caching import cached_by_size
from millpond_dialect.classifying.lexed import lex
from millpond_dialect.classifying.statement import Statement, Verb, Write
from millpond_dialect.classifying.writes import OBJECT_WRITES, object_word, row_writes
from millpond_dialect.dml.heads import DML_WORDS
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.outline import Outline
from millpond_dialect.lexing.tokens import QUERY_WORDS, TokenKind, bracket_partners
from millpond_dialect.pipeline import dumps, nodes, source_nodes
from millpond_dialect.pipeline.dialect import may_be_pipeline, parse_pipeline
from millpond_dialect.quoting import fold

_COMMANDS = dict.fromkeys(QUERY_WORDS, "SELECT") | {"truncate": "TRUNCATE TABLE"}
_PIPELINE_COMMANDS: dict[type[nodes.PipelineStatement], str] = {
    nodes.CreateView: "CREATE MATERIALIZED VIEW",
    nodes.ExplainCreate: "EXPLAIN",
    nodes.RefreshView: "REFRESH MATERIALIZED VIEW",
    nodes.RefreshAll: "REFRESH MATERIALIZED VIEW",
    nodes.CancelRefresh: "CANCEL REFRESH",
    nodes.CheckViews: "CHECK MATERIALIZED VIEW",
    nodes.DropView: "DROP MATERIALIZED VIEW",
    nodes.ShowCreate: "SHOW",
    nodes.ShowFunction: "SHOW",
    nodes.AlterView: "ALTER MATERIALIZED VIEW",
    nodes.SwapTables: "ALTER TABLE",
    nodes.RedefinePlainView: "ALTER VIEW",
    nodes.SetFrontendConfig: "SET",
    nodes.CallProcedure: "CALL",
    source_nodes.CreateSource: "CREATE SOURCE",
    source_nodes.CreateFileSource: "CREATE SOURCE",
    source_nodes.AlterFileSource: "ALTER SOURCE",
    source_nodes.AddSourceTables: "ALTER SOURCE",
    source_nodes.DropSourceTables: "ALTER SOURCE",
    source_nodes.PauseSource: "ALTER SOURCE",
    source_nodes.RefreshSource: "REFRESH SOURCE",
    source_nodes.DropSource: "DROP SOURCE",
    source_nodes.ShowCreateSource: "SHOW",
}
_ANALYZE = ("analyze", "analyse")
_BEFORE_TABLE = frozenset({"from", "join", "table", "into", "update", "using"})


@cached_by_size
def classify(text: str) -> Statement:
    """Classify one statement.

    A faulty pipeline statement or a second statement raises SqlError. Other faults are left for DuckDB to report.
    """
    lexed = lex(text).outline
    words, calls = _words_and_calls(lexed)
    cursor = Cursor(text, lexed.tokens)
    while cursor.accept(";"):
        pass
    if ";" in text:
        _refuse_second_statement(cursor)
    is_dumped = cursor.key == "create" and "view" in words and (dumps.PARAMETER in words or dumps.DIALECT_MARK in text)
    if is_dumped and (plain := dumps.as_defined(Cursor(text, lexed.tokens, cursor.index))) != text:
        return classify(plain)
    pipeline = parse_pipeline(text) if may_be_pipeline(cursor.key, words, calls) else None
    if pipeline is None:
        return _ordinary(cursor, words, calls)
    if is_dumped and isinstance(pipeline, nodes.CreateView):
        pipeline = replace(pipeline, dumped=dumps.read_dumped(text))
    if isinstance(pipeline, nodes.NoCache):
        return replace(_ordinary(cursor, words, calls), pipeline=pipeline)
    return Statement(text, _PIPELINE_COMMANDS[type(pipeline)], pipeline, (), words, calls)


def _refuse_second_statement(cursor: Cursor) -> None:
    """Raise an error if another statement follows, since DuckDB would run it without its writes being checked."""
    for token in cursor.tokens[cursor.index : cursor.limit]:
        if token.key == ";":
            message = "cannot insert multiple commands into a prepared statement"
            raise SqlError(State.SYNTAX_ERROR, message, position=token.start + 1)


def _ordinary(cursor: Cursor, words: frozenset[str], calls: frozenset[str]) -> Statement:
    """Classify a statement that DuckDB runs."""
    text, first, start = cursor.text, cursor.key, cursor.index
    command = _command(cursor)
    cursor.index = start
    if cursor.at("alter", "default", "privileges"):
        return Statement(text, "ALTER DEFAULT PRIVILEGES", words=words, calls=calls)
    if first == "explain" and not _enter_analyzed(cursor):
        return Statement(text, command, words=words, calls=calls)
    prepared_name = _enter_prepared(cursor)
    writes = _writes(cursor, words)
    if first == "with":
        command = next((_verb_command(write.verb) for write in writes if not write.nested), command)
    return Statement(text, command, None, writes, words, calls, prepared_name)


def _words_and_calls(lexed: Outline) -> tuple[frozenset[str], frozenset[str]]:
    """Return the folded names in a statement, and those of them that a bracket follows, other than after INTO."""
    words, calls = set(lexed.words), set(lexed.calls)
    bare, quoted, string = TokenKind.WORD, TokenKind.QUOTED, TokenKind.STRING
    name = previous = None
    is_target = False
    for token in lexed.tokens:
        kind, text, _, key = token
        if key == "(" and name and not is_target:
            calls.add(name)
        is_target = (previous == "into" and key != ".") or (is_target and "." in (key, previous))
        name = key if kind is bare else token.folded if kind is quoted else None
        if name:
            words.add(name)
        elif kind is string and previous in _BEFORE_TABLE:
            words.add(fold(text[1:-1].replace("''", "'")))
        previous = key
    return frozenset(words), frozenset(calls)


def _command(cursor: Cursor) -> str:
    first = cursor.key
    if cursor.choose("create", "drop", "alter"):
        return f"{first} {object_word(cursor)}".upper().strip()
    if cursor.at("set", "constraints"):
        return "SET CONSTRAINTS"
    return _COMMANDS.get(first) or first.upper()


def _verb_command(verb: Verb) -> str:
    return "INSERT" if verb is Verb.UPSERT else verb.value


def _enter_analyzed(cursor: Cursor) -> bool:
    """Move to the statement after EXPLAIN, and tell whether it will run. DuckDB runs it even for `(ANALYZE false)`."""
    cursor.index += 1
    runs = bool(cursor.choose(*_ANALYZE))
    if cursor.at("(") and (option := cursor.peek(1)) and option.key not in _COMMANDS:
        end = bracket_partners(cursor.tokens)[cursor.index]
        runs |= any(token.is_name and token.folded in _ANALYZE for token in cursor.tokens[cursor.index : end])
        cursor.index = end + 1
    return runs


def _enter_prepared(cursor: Cursor) -> str | None:
    """Return the name after PREPARE, EXECUTE or DEALLOCATE, if there is one, and move to the body of PREPARE."""
    verb = cursor.choose("prepare", "execute", "deallocate")
    if verb is None:
        return None
    if verb == "deallocate" and cursor.peek(1):
        cursor.accept("prepare")
    name = () if cursor.at("all") else cursor.accept_name()
    while verb == "prepare" and not cursor.done and cursor.take().key != "as":
        pass
    return fold(name[-1]) if name else None


def _writes(cursor: Cursor, words: frozenset[str]) -> tuple[Write, ...]:
    if reader := OBJECT_WRITES.get(cursor.key):
        cursor.index += 1
        return tuple(reader(cursor))
    return () if words.isdisjoint(DML_WORDS) else tuple(row_writes(cursor))
