"""Handling parameters and errors when a client's statement is run as other statements."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import duckdb

from millpond_dialect.caching import cached_by_size
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import tokenize
from millpond_engine.duck.results import Values, by_number
from millpond_engine.model.names import Name

_POSITION = re.compile(r',"position":"\d+"|"position":"\d+",|\n\nLINE \d+:.*', re.DOTALL)


def number_parameters(statement: Statement) -> Statement:
    """Return the statement with `$1`, `$2` and so on for its `?` marks, so that its pieces can be run separately."""
    marks = [token for token in statement.tokens if token.key == "?"] if "?" in statement.text else []
    edits = [Edit.of(mark, mark, f" ${number} ") for number, mark in enumerate(marks, 1)]
    return replace(statement, text=apply_edits(statement.text, edits)) if edits else statement


def values_asked(values: Values, sql: str) -> dict[str, Any] | None:
    """Return the values of the parameters that `sql` uses, since DuckDB refuses any others."""
    if not values:
        return None
    asked = _parameters(sql)
    return {number: value for number, value in by_number(values).items() if number in asked} or None


@cached_by_size
def _parameters(sql: str) -> frozenset[str]:
    return frozenset(token.key for sign, token in pairwise(tokenize(sql)) if sign.key == "$")


@contextmanager
def in_clients_terms(table: Name, *stand_ins: str) -> Iterator[None]:
    """Make a DuckDB error name the client's table in place of `stand_ins`, and drop its position in derived SQL."""
    try:
        yield
    except duckdb.Error as error:
        message = _POSITION.sub("", str(error))
        name = json.dumps(table.name)[1:-1] if '"exception_message"' in message else table.name
        for stand_in in stand_ins:
            message = message.replace(stand_in, name)
        error.args = (message,)
        raise
