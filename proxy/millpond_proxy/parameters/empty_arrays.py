"""psycopg2 writes an empty list as a bare '{}', which only the type that it lands in can tell from JSON or text."""

from dataclasses import replace

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import tokenize
from millpond_engine.sessions.session import Session

EMPTY_ARRAY = "'{}'"
_LONGEST = 1 << 20


def with_empty_lists(session: Session, statement: Statement) -> Statement:
    """DuckDB's binder says which of them are lists, when each is put as a parameter."""
    text = statement.text
    if statement.command not in ("INSERT", "UPDATE", "DELETE", "SELECT") or statement.pipeline or len(text) > _LONGEST:
        return statement
    tokens = tokenize(text)
    found = {f"empty_{token.start}": token for token in tokens if token.text == EMPTY_ARRAY}
    if not found or any(token.key in ("$", "?") for token in tokens):
        return statement
    probe = apply_edits(text, [Edit.of(token, token, f" ${name} ") for name, token in found.items()])
    try:
        parameters = session.describe(replace(statement, text=probe)).parameters
    except SqlError:
        return statement
    edits = [Edit.of(found[name], found[name], " [] ") for name, type_ in parameters if str(type_).endswith("[]")]
    return classify(apply_edits(text, edits)) if edits else statement
