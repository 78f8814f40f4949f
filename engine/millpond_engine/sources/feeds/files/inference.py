"""The types of a source that declares none: choosing them from text, and widening them rather than losing a value."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.codecs.base import Codec, shown
from millpond_engine.codecs.bulk.cells import Array
from millpond_engine.codecs.types.strings import Text
from millpond_engine.duck import seam
from millpond_engine.model.cell_text import FORMATTED_NUMBER, NO_VALUE
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.query.analysis.files.rounding import MAY_BE_ROUNDED, is_rounded
from millpond_engine.query.analysis.files.unifying import family

_DATE = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
# A value has the first of these types whose pattern it matches. Numbers with a leading zero are codes, and so text.
_SHAPES = {
    "BIGINT": r"-?(0|[1-9]\d{0,17})",
    "DOUBLE": r"-?(0|[1-9]\d{0,14})?(\.\d+|(\.\d+)?e[-+]?\d+)",
    "BOOLEAN": "true|false",
    "DATE": _DATE,
    "TIMESTAMP": f"{_DATE}[ t]{_CLOCK}",
    "TIMESTAMP WITH TIME ZONE": rf"{_DATE}[ t]{_CLOCK} ?(z|utc|[-+]\d\d(:?\d\d)?)",
    "TIME": _CLOCK,
}
# The values that each type's codec accepts, as PostgreSQL does, although it does not keep all of them.
_LOSSY = {
    "BIGINT": r"^\s*[-+]?0\d",
    "FLOAT": r"^\s*[-+]?0\d|[1-9](\.?\d){5,}\.?[1-9]|[eE][-+]?0*(3[89]|[4-9]\d|[1-9]\d\d)",
    "DOUBLE": r"^\s*[-+]?0\d",
    "DATE": r"[ T]0?[1-9]\d?:|:0?[1-9]|:\d\d\.\d*[1-9]",
    "TIMESTAMP": r":\d\d(\.\d+)? ?([-+]\d|Z|UTC)",
}


class TextColumn:
    """Counts the shapes of a column's values, to choose its type."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._formatted = 0

    def observe(self, texts: Array) -> None:
        rest = pc.unique(texts).drop_null()
        rest = rest.filter(pc.invert(pc.match_substring_regex(rest, f"^(?:{NO_VALUE})$")))
        for type_, shape in _SHAPES.items():
            matches = pc.match_substring_regex(rest, rf"(?i)^\s*({shape})\s*$")
            self._counts[type_] += matches.true_count
            rest = rest.filter(pc.invert(matches))
        self._counts["VARCHAR"] += len(rest)
        codes = pc.match_substring_regex(rest, r"^\s*(0\d+|\d{19,})\s*$")
        is_formatted = pc.match_substring_regex(rest, f"^(?:{FORMATTED_NUMBER})$")
        self._formatted += pc.and_not(is_formatted, codes).true_count

    @property
    def type(self) -> str:
        """The widest type of the values if they are all of one kind, and otherwise text.

        `n/a` has no say, nor has `1,250` among numbers. Their files are rejected, rather than the column made text.
        """
        found = [type_ for type_ in _SHAPES if self._counts[type_]]
        if self._counts["VARCHAR"] > (self._formatted if found and family(found[0]) == "number" else 0):
            return "VARCHAR"
        return found[-1] if len({family(type_) or type_ for type_ in found}) == 1 else "VARCHAR"

    def fits(self, heading: str) -> bool:
        """Return whether the heading looks like one more value of a column that is not text."""
        kind = family(self.type)
        shapes = (shape for type_, shape in _SHAPES.items() if kind and family(type_) == kind)
        return any(re.fullmatch(shape, heading, re.IGNORECASE) for shape in shapes)


class _Exact(Text):
    """Refuses the values that another codec would not keep as they are written."""

    def __init__(self, connection: DuckDBPyConnection, codec: Codec, lossy: str) -> None:
        super().__init__(codec.type, codec.pg.name)
        self._connection, self._codec = connection, codec
        self._suspect = f"{lossy}|{MAY_BE_ROUNDED}" if str(codec.type) == "DOUBLE" else lossy

    def parse_column(self, texts: Array) -> Array:
        if len(suspects := texts.filter(pc.match_substring_regex(texts, self._suspect))):
            with self._connection.cursor() as spare:  # another thread may be inserting the rows before these
                rows = seam.register_source(spare, pa.table({"v": suspects}), f"{RESERVED_PREFIX}_suspects")
                query = f"FROM {quote_name(rows.name)} WHERE {is_lost(str(self.type))} LIMIT 1"
                for (value,) in spare.execute(query).fetchall():
                    raise not_kept(self.pg.sql_name, value)
        return self._codec.parse_column(texts)


def exact(connection: DuckDBPyConnection, codec: Codec) -> Codec:
    """Return a codec for a type that nobody asked for, which therefore must not round or shorten a value."""
    lossy = _lossy(str(codec.type))
    return _Exact(connection, codec, lossy) if lossy else codec


def is_lost(type_: str) -> str:
    """Return the condition that the type would not keep the text `v` as it is."""
    lossy = _lossy(type_)
    matches = f"regexp_matches(v, {quote_text(lossy)})" if lossy else "false"
    return f"({matches} OR {is_rounded('v')})" if type_ == "DOUBLE" else matches


def not_kept(type_: str, value: str, place: str = "") -> SqlError:
    """Return the error for a value that a type which nobody asked for would change."""
    message = f"type {type_} would not keep {shown(value)} as it is{place}"
    return SqlError(State.INVALID_TEXT_REPRESENTATION, message, hint="Declare the source's columns.")


def _lossy(type_: str) -> str | None:
    if scale := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", type_):
        return rf"\.\d{{{scale[1]},}}[1-9]|\d[eE]-"
    return _LOSSY.get(type_)


def wider_type(connection: DuckDBPyConnection, own: str, found: str) -> str | None:
    """Return a type for the values of both types, if they are of one kind and `own` is not that type already."""
    if family(own) is None or family(own) != family(found) or ("ZONE" in own) != ("ZONE" in found):
        return None
    is_float = not {own, found}.isdisjoint(("FLOAT", "DOUBLE"))
    union = f"SELECT NULL::{own} UNION ALL SELECT NULL::{found}"
    wider = "DOUBLE" if is_float and own != found else str(seam.bind(connection, union).types[0])
    return None if wider == own else wider
