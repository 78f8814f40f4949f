"""A statement's parameters as constants, since COPY on a target takes none."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import TokenKind, tokenize
from millpond_dialect.quoting import quote_text
from millpond_engine.codecs.batches import open_batches
from millpond_engine.results import PendingQuery, Values

if TYPE_CHECKING:
    from millpond_engine.sessions.session import Session


def with_values(session: Session, text: str, values: Values) -> str:
    if not values:
        return text
    numbered = values if isinstance(values, dict) else {str(number): each for number, each in enumerate(values, 1)}
    constants = dict(zip(numbered, _constants(session, list(numbered.values())), strict=True))
    tokens = tokenize(text)
    edits = []
    for sign, number in pairwise(tokens):
        if sign.key == "$" and number.kind is TokenKind.NUMBER:
            if number.text not in constants:
                raise SqlError(State.UNDEFINED_PARAMETER, f"there is no parameter ${number.text}")
            edits.append(Edit.of(sign, number, f"({constants[number.text]})"))
    return apply_edits(text, edits)


def _constants(session: Session, values: list[object]) -> list[str]:
    """Text is left without a type, to take the one that its place needs."""
    query = "SELECT " + ", ".join(f"${number}" for number in range(1, len(values) + 1))
    _, codecs, reader = open_batches(PendingQuery(query, values), session.connection)
    constants = []
    for codec, column in zip(codecs, reader.read_all().columns, strict=True):
        [value] = codec.values(column.combine_chunks())
        spelled = quote_text(None if value is None else codec.text(value).decode())
        if "\0" in spelled:
            raise SqlError(State.CHARACTER_NOT_IN_REPERTOIRE, "PostgreSQL's text cannot hold the character U+0000")
        constants.append(spelled if value is None or codec.pg.name == "text" else f"{spelled}::{codec.pg.sql_name}")
    return constants
