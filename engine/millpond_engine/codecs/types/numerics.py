"""numeric: decimals, and the integers too wide for bigint. A value is an integer, scaled by a power of ten.

The binary form is a header (digit count, weight of the first digit, sign, scale) and then base-10000 digits,
without leading or trailing zeros.
"""

import decimal
import struct
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection, Value
from duckdb.sqltypes import DOUBLE, DuckDBPyType

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.base import BLANKS, Codec, shown
from millpond_engine.codecs.bulk.cells import (
    Array,
    Numbers,
    by_range,
    content,
    from_numbers,
    from_offsets,
    from_spans,
    lengths,
    numbers,
    offsets,
    overlapping,
    printed,
)
from millpond_engine.codecs.types.floats import DECIMAL_NUMBER, NOT_FINITE

_BASE = 10_000
_HEADER = struct.Struct(">HhHH")
_NEGATIVE = 0x4000
_SPECIAL = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}
_MOST_DIGITS = 131_072
_DUCKDB_DIGITS = 38
_EXACT = decimal.Context(decimal.MAX_PREC, decimal.ROUND_HALF_UP, decimal.MIN_EMIN, decimal.MAX_EMAX)
# Columns go through 64-bit arithmetic, which needs room for one more digit.
_COLUMN_LIMIT, _COLUMN_SCALE = 10**17, 16


class Numeric(Codec):
    """A 128-bit integer, or a decimal."""

    storage = pa.binary(16)

    def __init__(self, type_: DuckDBPyType, low: float, high: float, scale: int = 0) -> None:
        super().__init__(type_, "numeric")
        self._low, self._high, self._scale = low, high, scale
        self._fraction_groups = -(-scale // 4)
        self.canonical = r"[0-9]{1,18}" if low == 0 else r"-?[0-9]{1,18}"

    def integer(self, value: Any) -> int:
        return int.from_bytes(value, "little", signed=self._low < 0)

    def text(self, value: Any) -> bytes:
        return format(Decimal(self.integer(value)).scaleb(-self._scale, _EXACT), "f").encode()

    def binary(self, value: Any) -> bytes:
        number = self.integer(value)
        rest = abs(number) * 10 ** (4 * self._fraction_groups - self._scale)
        digits: list[int] = []
        weight = -self._fraction_groups - 1
        while rest:
            rest, digit = divmod(rest, _BASE)
            weight += 1
            if digit or digits:
                digits.append(digit)
        if weight >= _MOST_DIGITS // 4:
            raise SqlError(State.NUMERIC_VALUE_OUT_OF_RANGE, "value overflows the binary format of numeric")
        header = _HEADER.pack(len(digits), weight if digits else 0, _NEGATIVE if number < 0 else 0, self._scale)
        return header + struct.pack(f">{len(digits)}H", *reversed(digits))

    def text_column(self, array: Array) -> Array:
        values = self._small(array)
        return self.text_singly(array) if values is None else by_range(values, array, self._texts)

    def binary_column(self, array: Array) -> Array:
        values = self._small(array)
        return self.binary_singly(array) if values is None else by_range(values, array, self._binaries)

    def _small(self, array: Array) -> Numbers | None:
        """The integers, if all are small enough for 64-bit arithmetic."""
        words = numbers(array, "2i8")
        low = np.ascontiguousarray(words[:, 0])
        least = max(self._low, -_COLUMN_LIMIT)
        fits = least <= low.min() and low.max() < _COLUMN_LIMIT and (words[:, 1] == low >> 63).all()
        return low if fits and self._scale <= _COLUMN_SCALE else None

    def _texts(self, values: Numbers) -> Array:
        """Prints each as an integer with a spare digit where the point goes, and a 1 in place of a leading 0."""
        if not self._scale:
            return printed(pa.array(values))
        unit = 10**self._scale
        size = np.abs(values)
        whole = size // unit
        spread = size + whole * (9 * unit)
        below_one = np.flatnonzero(whole == 0)
        spread[below_one] += 10 * unit
        cells = printed(pa.array(np.where(values < 0, -spread, spread)))
        data, bounds = content(cells).copy(), offsets(cells)
        points = bounds[1:] - (self._scale + 1)
        data[points] = ord(".")
        data[points[below_one] - 1] = ord("0")
        return from_offsets(data, bounds)

    def _binaries(self, values: Numbers) -> Array:
        """Lays the digits out in a matrix, writes each header just before the first that counts, and cuts it out."""
        digits = self._digits(np.abs(values))
        leading, trailing = _zeros_before(digits), _zeros_before(digits[::-1])
        count = np.maximum(len(digits) - leading - trailing, 0)
        matrix = np.empty((len(values), 4 + len(digits)), ">i2")
        for place, digit in enumerate(digits, 4):
            matrix[:, place] = digit
        header = np.empty((len(values), 4), ">i2")
        header[:, 0] = count
        header[:, 1] = (len(digits) - self._fraction_groups - 1 - leading) * (count > 0)
        header[:, 2] = (values < 0) * np.int16(_NEGATIVE)
        header[:, 3] = self._scale
        starts = 2 * (np.arange(len(values)) * matrix.shape[1] + leading)
        overlapping(matrix.reshape(-1).view(np.uint8), "V8")[starts] = header.view("V8")[:, 0]
        return from_spans(matrix, starts, starts + 8 + 2 * count)

    def _digits(self, sizes: Numbers) -> list[Numbers]:
        whole = sizes // 10**self._scale
        fraction = (sizes - whole * 10**self._scale) * 10 ** (4 * self._fraction_groups - self._scale)
        digits = []
        for rest, groups in (fraction, self._fraction_groups), (whole, -(-len(str(whole.max())) // 4)):
            for _ in range(groups):
                above = rest // _BASE
                digits.append((rest - above * _BASE).astype(np.int16))
                rest = above
        return digits[::-1]

    def _number(self, text: str) -> Decimal:
        stripped = text.strip(BLANKS)
        if NOT_FINITE.fullmatch(stripped):
            raise SqlError(State.NUMERIC_VALUE_OUT_OF_RANGE, f"type {self.type} cannot hold {shown(text)}")
        if not DECIMAL_NUMBER.fullmatch(stripped):
            raise self.invalid(text)
        number = Decimal(stripped)
        if abs(number.adjusted()) > _MOST_DIGITS:
            raise self.out_of_range(text)
        return number

    def _round(self, number: Decimal, text: str) -> Decimal:
        if number != number.to_integral_value():
            raise self.invalid(text, f"Type {self.type} holds whole numbers.")
        return number.to_integral_value()

    def parse(self, text: str) -> str:
        number = self._round(self._number(text), text)
        if not self._low <= int(number.scaleb(self._scale, _EXACT)) <= self._high:
            raise self.out_of_range(text)
        return format(number if number else abs(number), "f")

    def unpack(self, data: bytes) -> str:
        count, weight, sign, scale = _HEADER.unpack_from(data)
        digits = struct.unpack(f">{count}H", data[_HEADER.size :])
        if sign in _SPECIAL:
            return _SPECIAL[sign]
        if sign not in (0, _NEGATIVE) or any(digit >= _BASE for digit in digits):
            raise ValueError
        number = Decimal(
            f"{'-' if sign else ''}0{''.join(f'{digit:04}' for digit in digits)}e{4 * (weight + 1 - count)}"
        )
        return format(number.quantize(Decimal(f"1e-{scale}"), decimal.ROUND_DOWN, _EXACT), "f")


class FixedPoint(Numeric):
    """DECIMAL(precision, scale). Like PostgreSQL, it rounds input to its scale."""

    def __init__(self, type_: DuckDBPyType) -> None:
        precision, scale = (int(str(value)) for _, value in type_.children)
        super().__init__(type_, 1 - 10**precision, 10**precision - 1, scale)
        self.modifier = (precision << 16 | scale) + 4
        self._arrow_type = pa.decimal128(precision, scale)
        # With one whole digit fewer than the type has, rounding up cannot overflow.
        whole = f"[0-9]{{1,{precision - scale - 1}}}" if precision - scale > 1 else None
        self.canonical = whole and rf"-?{whole}(\.[0-9]{{1,18}})?"

    def _round(self, number: Decimal, text: str) -> Decimal:
        return number.quantize(Decimal(f"1e-{self._scale}"), context=_EXACT)

    def bind(self, text: str, connection: DuckDBPyConnection) -> Any:
        """A parameter keeps its own digits: rounded to the column's, it would equal values that it does not."""
        if NOT_FINITE.fullmatch(text.strip(BLANKS)):
            return Value(float(text), DOUBLE)
        digits = format(self._number(text), "f")
        # Too long for any DECIMAL, it goes as a string, which takes the type of its context.
        return Decimal(digits) if len(digits.lstrip("-0").replace(".", "")) <= _DUCKDB_DIGITS else digits

    def parse_usual(self, texts: Array) -> Array | None:
        # Arrow's arithmetic wraps around on long numbers and large exponents.
        short = lengths(texts).max(initial=0) + self._scale <= _DUCKDB_DIGITS
        return texts.cast(self._arrow_type) if short and content(texts).max(initial=0) <= ord("9") else None

    def unpack_usual(self, cells: Array) -> Array | None:
        values = self._unpack_small(cells.fill_null(bytes(_HEADER.size)) if cells.null_count else cells)
        if values is None or np.abs(values).max() > self._high:
            return None
        return from_numbers(np.stack([values, values >> 63], axis=1), self._arrow_type, cells)

    def _unpack_small(self, cells: Array) -> Numbers | None:
        """The scaled integers, if all are well formed, have at most 16 digits and need no rounding."""
        sizes, bounds = lengths(cells), offsets(cells)
        if sizes.min() < _HEADER.size or (sizes & 1).any():
            return None
        words = content(cells).view(">i2").astype(np.int16)
        starts = (bounds[:-1] - bounds[0]).astype(np.intp) >> 1
        count, weight, sign, scale = (words[starts + field] for field in range(4))
        last = weight.astype(np.int32) + (1 + self._fraction_groups) - count  # the place of the last digit
        unusual = (sizes != 8 + 2 * count.astype(np.int32)) | (sign & ~_NEGATIVE != 0) | (last < 0) | (last + count > 4)
        if unusual.any() or (scale < 4 * (count - weight - 1) - 3).any():
            return None
        values = np.zeros(len(cells), np.int64)
        for place in range(count.max()):
            digit = words.take(starts + (4 + place), mode="clip") * (place < count)
            if digit.min() < 0 or digit.max() >= _BASE:
                return None
            values = np.where(place < count, values * _BASE + digit, values)
        values *= (_BASE ** np.arange(5))[last]
        spare = 10 ** (4 * self._fraction_groups - self._scale)
        scaled = values // spare
        return np.where(sign != 0, -scaled, scaled) if (scaled * spare == values).all() else None


class Unsigned64(Numeric):
    storage = None

    def __init__(self, type_: DuckDBPyType) -> None:
        super().__init__(type_, 0, 2**64 - 1)

    def integer(self, value: Any) -> int:
        return int(value)

    def text_column(self, array: Array) -> Array:
        return printed(array)

    def _small(self, array: Array) -> Numbers | None:
        values = numbers(array, np.uint64)
        return values.view(np.int64) if values.max() < _COLUMN_LIMIT else None


class BigNumber(Numeric):
    """BIGNUM is a three-byte header and big-endian bytes, all inverted if the number is negative."""

    storage = pa.binary()

    def __init__(self, type_: DuckDBPyType) -> None:
        super().__init__(type_, -np.inf, np.inf)

    def integer(self, value: Any) -> int:
        size = int.from_bytes(value[3:])
        return size if value[0] & 0x80 else size + 1 - (1 << 8 * (len(value) - 3))

    def _small(self, array: Array) -> None:
        return None


def _zeros_before(digits: list[Numbers]) -> Numbers:
    """How many of each number's digits are zero before the first that is not."""
    count = np.zeros(len(digits[0]), np.int16)
    all_zero = np.ones(len(digits[0]), bool)
    for digit in digits:
        all_zero &= digit == 0
        count += all_zero
    return count
