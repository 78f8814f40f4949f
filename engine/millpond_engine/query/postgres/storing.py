"""Converts a value for a column whose type asks more of it than DuckDB does, such as jsonb or limited text."""

from functools import lru_cache

from millpond_dialect.decimals import WIDE_DECIMAL
from millpond_dialect.postgres.declared import CHAR, JSONB, holder, is_jsonb, length_limit, precision
from millpond_engine.query.postgres.calls import filled
from millpond_engine.query.postgres.rules import rewrite
from millpond_engine.query.postgres.types import OPAQUE, Scope, typed, untyped
from millpond_engine.query.syntax import make, parser

JSONB_KEY = f"{JSONB} key"
"""The type to convert to for a jsonb column of a key, which DuckDB compares by its text."""


def converted(value: str, declared: str) -> str:
    """Return the SQL that gives the expression `value` this type, or else raises the error that PostgreSQL would."""
    element = declared.rstrip("[]")
    if element == declared:
        return f"invoke(lambda _stored: {_conversion(declared)}, {value})"
    item = f"_item{len(declared)}"
    return f"list_transform(CAST({value} AS {holder(declared)}), lambda {item}: {converted(item, declared[:-2])})"


@lru_cache(256)
def _conversion(declared: str) -> str:
    if declared == JSONB_KEY:
        body = "pg._jsonb_key(pg._jsonb(CAST(x AS JSON)))"
    elif is_jsonb(declared):
        body = "pg._jsonb(CAST(x AS JSON))"
    elif (limit := length_limit(declared)) is not None:
        # A char(n) is stored without its padding, so that it compares as it does in PostgreSQL.
        padding, name = (" ", "character") if declared.startswith(CHAR) else ("", "character varying")
        body = f"pg._within_length(rtrim(CAST(x AS VARCHAR), '{padding}'), {limit}, '{name}')"
    elif (digits := precision(declared)) is not None:
        body = f"pg._rounded_seconds(CAST(x AS {holder(declared)}), {digits})"
    else:
        body = f"if(pg._has_few_decimals(x), CAST(x AS {WIDE_DECIMAL}), CAST(pg._unrounded(x) AS {WIDE_DECIMAL}))"
    scope = Scope(lambda _: [], {}, rewrite, lambda _: [])
    return parser.render_expression(untyped(filled(body, scope, x=typed(make.column("_stored"), OPAQUE))))
