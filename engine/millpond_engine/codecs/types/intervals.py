"""interval: months, days and microseconds, each with its own sign."""

import re
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.errors import State
from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.bulk.cells import (
    BINARY,
    Array,
    Numbers,
    concatenate,
    each,
    from_rows,
    numbers,
    patch,
    present,
    with_nulls,
)
from millpond_engine.codecs.types.calendar import DAY_SECONDS, MICROS, clock_text
from millpond_engine.codecs.types.dates import without_trailing_zeros
from millpond_engine.codecs.types.spellings import LONGEST_SPELLING

_PACKING = struct.Struct(">qii")
_DAY = DAY_SECONDS * MICROS
_MONTHS, _DAYS, _TIME = range(3)
_UNITS = {
    name: size
    for names, size in {
        "millennium millennia millenniums mil mils": (_MONTHS, 12_000),
        "century centuries cent c": (_MONTHS, 1200),
        "decade decades dec decs": (_MONTHS, 120),
        "year years yr yrs y": (_MONTHS, 12),
        "month months mon mons": (_MONTHS, 1),
        "week weeks w": (_DAYS, 7),
        "day days d": (_DAYS, 1),
        "hour hours hr hrs h": (_TIME, 3600 * MICROS),
        "minute minutes min mins m": (_TIME, 60 * MICROS),
        "second seconds sec secs s": (_TIME, MICROS),
        "millisecond milliseconds msec msecs ms": (_TIME, 1000),
        "microsecond microseconds usec usecs us": (_TIME, 1),
    }.items()
    for name in names.split()
}
_NUMBER = r"(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})"
_FIELD = re.compile(
    rf"[\s,]*(?P<sign>[-+]?)\s*(?:(?P<clock>\d{{1,30}}(?::\d\d?)?:{_NUMBER})"
    rf"|(?P<years>\d{{1,30}})-(?P<months>\d\d?)(?![\d.])|(?P<number>{_NUMBER})\s*(?P<unit>[a-z]*))"
)
_ISO_NUMBER = f"(-?{_NUMBER})"
_ISO = re.compile(
    f"p(?=.)(?:{_ISO_NUMBER}y)?(?:{_ISO_NUMBER}m)?(?:{_ISO_NUMBER}w)?(?:{_ISO_NUMBER}d)?"
    f"(?:t(?:{_ISO_NUMBER}h)?(?:{_ISO_NUMBER}m)?(?:{_ISO_NUMBER}s)?)?"
)
_ISO_UNITS = ("year", "month", "week", "day", "hour", "minute", "second")


class Interval(Codec):
    bad_text = State.INVALID_DATETIME_FORMAT
    canonical = r"([0-9]{1,6} days? )?[0-9]{2}:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?|[0-9]{1,6} days?"

    def __init__(self, type_: DuckDBPyType) -> None:
        super().__init__(type_, "interval")

    def select(self, column: str) -> str:
        """Arrow counts nanoseconds, which overflow at 292 years."""
        micros = f"hour({column}) * 3600000000 + minute({column}) * 60000000 + microsecond({column})"
        parts = f"{{'micros': {micros}, 'days': day({column}), 'months': year({column}) * 12 + month({column})}}"
        return f"CASE WHEN {column} IS NOT NULL THEN {parts} END"

    def text(self, value: dict[str, int]) -> bytes:
        return _text(value["micros"], value["days"], value["months"]).encode()

    def binary(self, value: dict[str, int]) -> bytes:
        return _PACKING.pack(value["micros"], value["days"], value["months"])

    def text_column(self, array: Array) -> Array:
        """Covers what subtracting timestamps gives: days and less than a day."""
        micros, days, months = _fields(array)
        unusual = (months != 0) | (days < 0) | (micros < 0) | (micros >= _DAY)
        clocks = without_trailing_zeros(pa.array(np.where(unusual, 0, micros), pa.time64("us")))
        distinct = pa.array(days).dictionary_encode()
        counts = each(lambda count: _counted(count, "day").encode() if count else b"", distinct.dictionary.to_pylist())
        gaps = pa.array([b"", b" "]).take((micros != 0) * (days != 0).astype(np.int8))
        shown_clocks = pc.if_else(pa.array((micros != 0) | (days == 0)), clocks, pa.scalar(b"", BINARY))
        cells = with_nulls(concatenate(counts.take(distinct.indices), gaps, shown_clocks), array)
        return patch(cells, unusual & present(array), array, self.text_singly)

    def binary_column(self, array: Array) -> Array:
        rows = np.empty(len(array), ">i8,>i4,>i4")
        rows["f0"], rows["f1"], rows["f2"] = _fields(array)
        return from_rows(rows, array)

    def parse(self, text: str) -> str:
        try:
            months, days, micros = _total(text.strip().lower())
        except (ValueError, KeyError):
            raise self.invalid(text) from None
        if max(abs(months), abs(days)) >= 2**31 or abs(micros) >= 2**63:
            raise self.out_of_range(text, State.INTERVAL_FIELD_OVERFLOW)
        return f"{months} months {days} days {micros} microseconds"

    def unpack(self, data: bytes) -> str:
        return _text(*_PACKING.unpack(data))


def _fields(array: Array) -> list[Numbers]:
    return [numbers(field, np.int64) for field in array.flatten()]


def _text(micros: int, days: int, months: int) -> str:
    """A positive field shows its sign after a negative one."""
    years = int(months / 12)
    words, after_negative = [], False
    for count, unit in (years, "year"), (months - 12 * years, "mon"), (days, "day"):
        if count:
            words.append(("+" if after_negative and count > 0 else "") + _counted(count, unit))
            after_negative = count < 0
    if micros or not words:
        words.append(("-" if micros < 0 else "+" if after_negative else "") + clock_text(abs(micros)))
    return " ".join(words)


def _counted(count: int, unit: str) -> str:
    return f"1 {unit}" if count == 1 else f"{count} {unit}s"


def _total(text: str) -> list[int]:
    """A fraction of a month spills into days, and one of a day into time. A fraction of a year rounds to months."""
    sign = -1 if text.endswith(" ago") else 1
    total: list[Any] = [0, 0, 0]
    for amount, unit in _amounts(text.removesuffix(" ago").removeprefix("@")):
        field, size = _UNITS[unit]
        rest = round(amount * size) if field == _MONTHS and size > 1 else amount * size
        for place, next_size in list(enumerate((30, _DAY)))[field:]:
            total[place] += int(rest)
            rest = (rest - int(rest)) * next_size
        total[_TIME] += round(rest)
    return [sign * amount for amount in total]


def _amounts(text: str) -> Iterator[tuple[Fraction, str]]:
    if iso := _ISO.fullmatch(text):
        yield from ((Fraction(number), unit) for number, unit in zip(iso.groups(), _ISO_UNITS, strict=True) if number)
        return
    fields = list(_FIELD.finditer(text[:LONGEST_SPELLING]))
    if not fields or sum(len(field[0]) for field in fields) != len(text):
        raise ValueError
    for field, following in zip(fields, [*fields[1:], None], strict=True):
        sign = -1 if field["sign"] == "-" else 1
        if field["clock"]:
            yield sign * _clock_seconds(field["clock"]), "second"
        elif field["years"]:
            yield Fraction(sign * (12 * int(field["years"]) + int(field["months"]))), "month"
        elif field["unit"] or following is None or following["clock"]:
            yield sign * Fraction(field["number"]), field["unit"] or ("day" if following else "second")
        else:
            raise ValueError


def _clock_seconds(clock: str) -> Fraction:
    """Two parts are hours and minutes, or minutes and seconds if there is a fraction."""
    parts = clock.split(":")
    if len(parts) == 2:
        parts = ["0", *parts] if "." in clock else [*parts, "0"]
    hours, minutes, seconds = map(Fraction, parts)
    if minutes > 59 or seconds > 60:
        raise ValueError
    return 3600 * hours + 60 * minutes + seconds
