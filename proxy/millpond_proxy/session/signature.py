"""The types of a statement's parameters and columns, without running it.

DuckDB's binder gives up on a parameter that its context does not settle, as in `n + $1` or `id = ANY($1)`, and then on
the columns too. So such a parameter is probed in another spelling, and the columns are bound with sample values.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import duckdb
from duckdb._seam import Signature
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.cursor import Cursor
from millpond_dialect.errors import SqlError, State
from millpond_dialect.statement import Statement
from millpond_dialect.tokens import Token, tokenize
from millpond_engine.codecs.parameters import decode_parameter
from millpond_engine.codecs.pgtypes import BY_NAME, BY_OID
from millpond_engine.codecs.rows import Column, describe
from millpond_engine.codecs.table import wire_type
from millpond_engine.results import Values
from millpond_engine.session import Session

_MAX_PARAMETERS = 65_535
_MAX_PROBED = 16
_TEXT, _UNKNOWN = BY_NAME["text"].oid, BY_NAME["unknown"].oid
_GUESSES = ("VARCHAR", "BIGINT", "INTERVAL", "TIMESTAMP", "VARCHAR[]")
_ARITHMETIC = frozenset({"+", "-", "*", "/", "//", "%"})
_SAMPLES = {
    "date": b"2000-01-01",
    "time": b"00:00:00",
    "timetz": b"00:00:00+00",
    "timestamp": b"2000-01-01 00:00:00",
    "timestamptz": b"2000-01-01 00:00:00+00",
    "interval": b"1 day",
    "uuid": b"00000000-0000-0000-0000-000000000000",
}


class Parameter(NamedTuple):
    """`declared` is the client's OID, or 0. One that the statement does not mention is not `is_used`."""

    declared: int
    inferred: DuckDBPyType | None = None
    is_used: bool = True

    @property
    def oid(self) -> int:
        return self.declared or (_TEXT if self.inferred is None else wire_type(self.inferred).oid)


def values_for(parameters: Sequence[Parameter], values: Sequence[Any]) -> Values:
    """DuckDB refuses a value for a parameter that the statement skips, and then takes the others only by name."""
    if all(parameter.is_used for parameter in parameters):
        return list(values) or None
    named: Any = {str(number): value for number, value in enumerate(values, 1) if parameters[number - 1].is_used}
    return named or None


def declared_parameters(declared: Sequence[int], inferred: dict[int, DuckDBPyType | None]) -> list[Parameter]:
    count = max([len(declared), *inferred])
    if count > _MAX_PARAMETERS or 0 in inferred:
        raise SqlError(State.UNDEFINED_PARAMETER, f"there is no parameter ${0 if 0 in inferred else count}")
    oids = [0 if oid == _UNKNOWN else oid for oid in declared] + [0] * (count - len(declared))
    return [Parameter(oid, inferred.get(number), number in inferred) for number, oid in enumerate(oids, 1)]


def infer_parameters(session: Session, statement: Statement, declared: Sequence[int]) -> list[Parameter]:
    types = _parameter_types(session.describe(statement))
    parameters = declared_parameters(declared, types)
    unsettled = [
        index for index, (oid, inferred, is_used) in enumerate(parameters) if is_used and not (oid or inferred)
    ]
    if unsettled:
        types |= _probe(session, statement, {index + 1 for index in unsettled})
        parameters = declared_parameters(declared, types)
    for index in unsettled[:_MAX_PROBED]:
        if parameters[index].inferred is None:
            parameters[index] = _guess(session, statement, parameters, index)
    return parameters


def sample_signature(session: Session, statement: Statement, parameters: Sequence[Parameter]) -> Signature:
    try:
        return session.describe(statement, _samples(session, parameters))
    except SqlError:
        # The binder evaluates some arguments, such as a format or a file's name, and may dislike the sample.
        with suppress(SqlError):
            if not is_unsettled(signature := session.describe(statement)):
                return signature
            return session.describe(statement, values_for(parameters, [None] * len(parameters)))
        raise


def is_unsettled(signature: Signature) -> bool:
    return any(str(each) == "UNKNOWN" for each in signature.types)


def result_columns(signature: Signature) -> list[Column] | None:
    return describe(signature.names, signature.types) if signature.return_type == "query_result" else None


def _parameter_types(signature: Signature) -> dict[int, DuckDBPyType | None]:
    for name, _ in signature.parameters:
        if not name.isdecimal():
            raise SqlError(State.UNDEFINED_PARAMETER, f"there is no parameter ${name}", hint="Number them: $1, $2.")
    return {int(name): None if str(each) == "UNKNOWN" else each for name, each in signature.parameters}


def mentions(tokens: list[Token]) -> Iterator[tuple[int, int, int]]:
    """Each parameter's number, and the indexes of its first token and of the one after it."""
    for index, token in enumerate(tokens[:-1]):
        digits = tokens[index + 1].key
        if token.key == "$" and digits.isascii() and digits.isdigit() and len(digits) < 10:
            yield int(digits), index, index + 2


def _probe(session: Session, statement: Statement, numbers: set[int]) -> dict[int, DuckDBPyType]:
    """Binds `x = ANY($1)` as `x = ($1)`, and `x + $1` as `x + coalesce($1, x)`, one mention at a time."""
    text, tokens = statement.text, tokenize(statement.text)
    found = {}
    for number, first, after in [mention for mention in mentions(tokens) if mention[0] in numbers][:_MAX_PROBED]:
        start, end = tokens[first].start, tokens[after - 1].end
        is_list = [token.key for token in tokens[first - 2 : first]] in (["any", "("], ["all", "("], ["some", "("])
        if is_list:
            probe = f"{text[: tokens[first - 2].start]} ({text[start:]}"
        elif operand := _other_operand(text, tokens, first, after):
            probe = f"{text[:start]}coalesce(${number}, {operand}){text[end:]}"
        else:
            continue
        with suppress(SqlError):
            if inferred := _parameter_types(session.describe(replace(statement, text=probe))).get(number):
                found[number] = duckdb.list_type(inferred) if is_list else inferred
    return found


def _other_operand(text: str, tokens: list[Token], first: int, after: int) -> str | None:
    """The column or number on the far side of an arithmetic operator that is next to the parameter."""
    if first >= 2 and tokens[first - 1].key in _ARITHMETIC:
        start = first - 2
        while start >= 2 and tokens[start - 1].key == ".":
            start -= 2
        return text[tokens[start].start : tokens[first - 2].end]
    cursor = Cursor(text, tokens, after)
    if not cursor.choose(*_ARITHMETIC) or cursor.done:
        return None
    cursor.take()
    while cursor.accept(".") and not cursor.done:
        cursor.take()
    return cursor.since(after + 1)


def _guess(session: Session, statement: Statement, parameters: list[Parameter], index: int) -> Parameter:
    """The first type with which the statement binds, while the other unsettled parameters are NULL."""
    for guess in _GUESSES:
        candidate = Parameter(0, duckdb.sqltype(guess))
        with suppress(SqlError):
            trial = [*parameters[:index], candidate, *parameters[index + 1 :]]
            session.describe(statement, _samples(session, trial, unsettled=None))
            return candidate
    return parameters[index]


def _samples(session: Session, parameters: Sequence[Parameter], unsettled: str | None = "1") -> Values:
    samples = [_sample(session, each) if each.declared or each.inferred else unsettled for each in parameters]
    return values_for(parameters, samples)


def _sample(session: Session, parameter: Parameter) -> Any:
    pg_type = BY_OID.get(parameter.oid, BY_OID[_TEXT])
    text = _SAMPLES.get(pg_type.name.removeprefix("_"), b"1")
    text = b'{"%s"}' % text if pg_type.element_oid else text
    return decode_parameter(pg_type.oid, 0, text, None, session.connection)
