"""A statement's parameters as constants, since COPY on a target takes none."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import Token, tokenize
from millpond_dialect.quoting import quote_text
from millpond_engine.codecs.batches import open_batches
from millpond_engine.results import PendingQuery, Values

if TYPE_CHECKING:
    from millpond_engine.sessions.session import Session


def with_values(session: Session, text: str, values: Values) -> str:
    if not values:
        return text
    numbered = _numbered(values)
    constants = dict(zip(numbered, _constants(session, list(numbered.values())), strict=True))
    if missing := [number.text for _, number in _mentions(text) if number.text not in constants]:
        raise SqlError(State.UNDEFINED_PARAMETER, f"there is no parameter ${missing[0]}")
    return apply_edits(text, (Edit.of(sign, number, f"({constants[number.text]})") for sign, number in _mentions(text)))


def renumbered(part: str) -> tuple[str, list[str]]:
    """With its parameters counted from 1, as PostgreSQL needs them, and the numbers that they had."""
    mentions = _mentions(part)
    numbers = list(dict.fromkeys(number.text for _, number in mentions))
    edits = (Edit.of(number, number, str(numbers.index(number.text) + 1)) for _, number in mentions)
    return apply_edits(part, edits), numbers


def values_in(part: str, values: Values) -> Values:
    """Those that one part of a statement mentions, since DuckDB refuses any others."""
    wanted = {number.text for _, number in _mentions(part)}
    return {number: value for number, value in _numbered(values).items() if number in wanted} or None


def _numbered(values: Values) -> dict[str, object]:
    return values if isinstance(values, dict) else {str(number): each for number, each in enumerate(values or (), 1)}


def _mentions(text: str) -> list[tuple[Token, Token]]:
    return [(sign, number) for sign, number in pairwise(tokenize(text)) if sign.key == "$" and number.text.isdigit()]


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
