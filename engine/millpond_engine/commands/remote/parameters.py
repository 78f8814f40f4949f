"""A statement's parameters as constants, since neither COPY on a target nor a serialized plan takes any."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import Token, tokenize
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.capture.restating import values_asked
from millpond_engine.codecs.base import decode
from millpond_engine.codecs.batches import open_batches
from millpond_engine.codecs.pgtypes import BY_OID
from millpond_engine.codecs.table import codec_for_oid
from millpond_engine.duck.results import PendingQuery, Values, by_number
from millpond_engine.remote.fit import STRINGS
from millpond_engine.store.transactor import Transactor

_ARRAY_HEADER = struct.Struct(">iiI")
# A parameter's type, its text, and whether the text gives the value back. The list lets a bare NULL be cast to.
_DESCRIBED = "(typeof({0}), {0}::VARCHAR, TRY(cast_to_type([{0}::VARCHAR], [{0}]) IS NOT DISTINCT FROM [{0}]))"
_STRINGS = frozenset({*STRINGS, "unknown"})


@dataclass(frozen=True)
class Constant:
    """A parameter in PostgreSQL's SQL, which no type of DuckDB's has had to hold."""

    sql: str


def as_constant(oid: int, binary: int, data: bytes | None) -> Constant:
    """Return a parameter as a constant with no type. `with_types` gives it the one that the client declared."""
    if data is None or not binary:
        return Constant(_quoted(None if data is None else decode(data)))
    if oid not in BY_OID:
        raise SqlError(State.FEATURE_NOT_SUPPORTED, f"parameters of the type with OID {oid} are not supported")
    text = codec_for_oid(oid).unpack_checked(data)
    return Constant(_quoted(_bounds(data) + text if BY_OID[oid].element_oid and text != "{}" else text))


def with_types(text: str, declared: Sequence[int]) -> str:
    """Cast each parameter to its declared type. Strings get none, to take the one that their context needs."""
    known = {str(number): BY_OID[oid].name for number, oid in enumerate(declared, 1) if oid in BY_OID}
    typed = [(sign, number) for sign, number in _mentions(text) if known.get(number.text, "text") not in _STRINGS]
    return apply_edits(text, (Edit.of(sign, n, f"(${n.text}::{quote_name(known[n.text])})") for sign, n in typed))


def with_values(transactor: Transactor, text: str, values: Values) -> str:
    """Return the text with a constant in the place of each parameter."""
    if not values:
        return text
    numbered = by_number(values)
    given = list(numbered.values())
    spelled = [each.sql for each in given if isinstance(each, Constant)] or _constants(transactor, given)
    constants = dict(zip(numbered, spelled, strict=True))
    if missing := [number.text for _, number in _mentions(text) if number.text not in constants]:
        raise SqlError(State.UNDEFINED_PARAMETER, f"there is no parameter ${missing[0]}")
    return apply_edits(text, (Edit.of(sign, number, f"({constants[number.text]})") for sign, number in _mentions(text)))


def with_literals(transactor: Transactor, text: str, values: Values) -> str:
    """Return a local statement with a literal in the place of each parameter that one spells exactly, for planning."""
    if not (wanted := values_asked(values, text)):
        return text
    described = ", ".join(_DESCRIBED.format(f"${number}") for number in wanted)
    [row] = transactor.db.connection.execute(f"SELECT {described}", wanted).fetchall()
    literals = {
        number: _literal(type_, value)
        for number, (type_, value, is_exact) in zip(wanted, row, strict=True)
        if is_exact and "\0" not in (value or "")
    }
    mentions = ((sign, number) for sign, number in _mentions(text) if number.text in literals)
    return apply_edits(text, (Edit.of(sign, number, f"({literals[number.text]})") for sign, number in mentions))


def renumbered(part: str) -> tuple[str, list[str]]:
    """Return part of a statement with its parameters counted from 1, as PostgreSQL needs, and their old numbers."""
    mentions = _mentions(part)
    numbers = list(dict.fromkeys(number.text for _, number in mentions))
    edits = (Edit.of(number, number, str(numbers.index(number.text) + 1)) for _, number in mentions)
    return apply_edits(part, edits), numbers


def _literal(type_: str, value: str | None) -> str:
    """Spell a value for DuckDB, which types a string parameter, like a string literal, by its context."""
    return quote_text(value) if type_ in ("VARCHAR", '"NULL"') else f"CAST({quote_text(value)} AS {type_})"


def _mentions(text: str) -> list[tuple[Token, Token]]:
    return [(sign, number) for sign, number in pairwise(tokenize(text)) if sign.key == "$" and number.text.isdigit()]


def _constants(transactor: Transactor, values: list[object]) -> list[str]:
    """Spell values in PostgreSQL's SQL. Text gets no type, to take the one that its context needs."""
    query = "SELECT " + ", ".join(f"${number}" for number in range(1, len(values) + 1))
    _, codecs, reader = open_batches(PendingQuery(query, values), transactor.db.connection)
    constants = []
    for codec, column in zip(codecs, reader.read_all().columns, strict=True):
        [value] = codec.values(column.combine_chunks())
        spelled = _quoted(None if value is None else codec.text(value).decode())
        constants.append(
            spelled if value is None or codec.pg.name in ("text", "_text") else f"{spelled}::{codec.pg.sql_name}"
        )
    return constants


def _quoted(text: str | None) -> str:
    if text and "\0" in text:
        raise SqlError(State.CHARACTER_NOT_IN_REPERTOIRE, "PostgreSQL's text cannot hold the character U+0000")
    return quote_text(text)


def _bounds(array: bytes) -> str:
    """Return the bounds of a binary array, in the form in which they precede its text."""
    dimensions, _, _ = _ARRAY_HEADER.unpack_from(array)
    pairs = struct.iter_unpack(">ii", array[_ARRAY_HEADER.size :][: 8 * dimensions])
    return "".join(f"[{first}:{first + count - 1}]" for count, first in pairs) + "="
