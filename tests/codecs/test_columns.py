"""The methods on columns give what the methods on single values give, also for damaged input."""

from random import Random

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.errors import SqlError
from millpond_engine.codecs.bulk.cells import each
from millpond_engine.codecs.bulk.spans import Spans
from millpond_engine.codecs.copy.arrow_csv import split_with_arrow
from millpond_engine.codecs.copy.delimited import DelimitedReader
from millpond_engine.codecs.copy.format import Block, CopyFormat
from millpond_engine.codecs.pgtypes import BY_NAME
from millpond_engine.codecs.table import codec_for, codec_for_oid
from tests.codecs.samples import SAMPLES, usual_values


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect(config={"arrow_lossless_conversion": True}) as connection:
        yield connection


@pytest.mark.parametrize("type_", ["FLOAT", "DOUBLE"])
def test_floats_of_every_size(type_):
    codec, random = codec_for(DuckDBPyType(type_)), Random(1)
    round_ones = [f"{digits}e{power}" for digits in (1, -2, 9, 125, 9999999) for power in range(-14, 31)]
    others = [f"{random.uniform(-9, 9):.{random.randint(0, 17)}f}e{random.randint(-12, 36)}" for _ in range(20_000)]
    array = pa.array([*round_ones, *others, *(str(2**power) for power in range(100)), None]).cast(codec.parsed_type)
    assert codec.text_column(array).to_pylist() == codec.text_singly(array).to_pylist()


def damaged(data, random):
    at = random.randrange(len(data) + 1)
    return data[:at] + bytes(random.choices(b'\0\1\2\xff\x27"\\,{}-09e ', k=random.randint(0, 1))) + data[at + 1 :]


def stored(duck, codec, read):
    """The binary form of what DuckDB makes of the column, or None if it is refused."""
    try:
        given = duck.from_arrow(pa.table({"v": read()}))
        column = given.project(f"CAST(v AS {codec.type}) AS v").project(codec.select("v")).to_arrow_table().column(0)
        return codec.binary_singly(column.combine_chunks()).to_pylist()
    except (SqlError, duckdb.Error):
        return None


@pytest.mark.parametrize("name", SAMPLES)
def test_input(duck, name):
    sample, random = SAMPLES[name], Random(3)
    codec = codec_for(DuckDBPyType(sample.ours))

    def parsed_singly(texts):
        return each(codec.parse, texts, codec.parsed_type)

    def spelled(cells):
        """Not-a-number has many binary forms."""
        return cells and each(codec.unpack, cells, pa.string())

    def check(texts, cells):
        by_column = stored(duck, codec, lambda: codec.parse_column(pa.array(texts, pa.string())))
        assert by_column == stored(duck, codec, lambda: parsed_singly(texts)), texts[0]
        by_column = stored(duck, codec, lambda: codec.unpack_column(pa.array(cells, pa.binary())))
        singly = stored(duck, codec, lambda: parsed_singly(each(codec.unpack_checked, cells, pa.string()).to_pylist()))
        assert spelled(by_column) == spelled(singly), cells[0]
        in_place = stored(duck, codec, lambda: codec.unpack_spans(Spans.of(pa.array([None, *cells], pa.binary())))[1:])
        assert spelled(in_place) == spelled(singly), cells[0]

    values = [*map(str, sample.edges), *map(str, usual_values(sample, 30))]
    forms = [(codec.unpack(cell), cell) for cell in stored(duck, codec, lambda: parsed_singly(values))]
    texts, cells = zip(*forms[-30:], (None, None), strict=True)
    for text, cell in forms[:-20]:
        check([text, *texts], [cell, *cells])
        check([damaged(text.encode(), random).decode(errors="ignore"), *texts], [damaged(cell, random), *cells])


@pytest.mark.parametrize("type_", ["DECIMAL(4,0)", "DECIMAL(15,2)", "DECIMAL(18,9)", "DECIMAL(18,18)", "DECIMAL(19,1)"])
def test_decimals_of_every_length(duck, type_):
    codec, random = codec_for(DuckDBPyType(type_)), Random(5)
    for _ in range(150):
        whole, fraction = ("".join(random.choices("00919", k=random.randrange(21))) for _ in range(2))
        texts = [f"{random.choice(['', '-'])}{whole}.{fraction[: random.choice([0, 2, 20])]}", None]
        singly = stored(duck, codec, lambda texts=texts: each(codec.parse, texts, pa.string()))
        assert stored(duck, codec, lambda texts=texts: codec.parse_column(pa.array(texts))) == singly, texts


def test_a_numeric_whose_scale_is_beyond_the_format():
    with pytest.raises(SqlError) as failure:
        codec_for(DuckDBPyType("DECIMAL(9,2)")).unpack_column(pa.array([bytes.fromhex("0001 0000 0000 4000 0007")]))
    assert failure.value.state == "22P03"


@pytest.mark.parametrize(
    ("name", "cell", "text"), [("regclass", b"\0\0\4\1", "1025"), ("char", b"\0", ""), ("jsonb", b"\1[]", "[]")]
)
def test_strings_whose_binary_form_is_not_their_text(name, cell, text):
    assert codec_for_oid(BY_NAME[name].oid).unpack_column(pa.array([cell])).to_pylist() == [text]


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("newline", [b"\n", b"\r"])
@pytest.mark.parametrize(("kind", "escape"), [("text", b'"'), ("csv", b'"'), ("csv", b"\\")])
def test_arrow_finds_the_same_fields_on_the_same_lines(kind, escape, newline, width):
    format_, random, agreed = CopyFormat(kind, b",", b"N", escape=escape, newline=newline), Random(4), 0
    reader = DelimitedReader(format_, ["a"] * width)
    pieces = [b"a", b"N", b"", b"\\", b"\\\\", b'"', b'""', b'"a\nb"', b'"\r,"', b"\r", b"\n", newline]
    while agreed < 150:
        rows = [b",".join(b"".join(random.choices(pieces, k=2)) for _ in range(width)) for _ in range(2)]
        block = Block(newline.join(rows) + random.choice([b"", newline]), 7)
        if split := split_with_arrow(block, format_, width):
            expected = reader.split_singly(block)
            assert split.columns == expected.columns and np.array_equal(split.lines, expected.lines), block
            agreed += 1


@pytest.mark.parametrize(
    ("type_", "texts"),
    [
        ("DATE", [None, "2026-01-01 +01", "2026-12-31 -09:30", "2026-01-05", "infinity"]),
        ("TIMESTAMP", ["2026-01-01 23:59:59.5+14", "2026-01-01 00:00:00-03:30", "2026-01-01 00:00:07", None]),
    ],
)
def test_an_offset_is_ignored_by_a_type_without_a_zone(duck, type_, texts):
    codec = codec_for(DuckDBPyType(type_))
    by_column = stored(duck, codec, lambda: codec.parse_usual(pa.array(texts)))
    assert by_column and by_column == stored(duck, codec, lambda: each(codec.parse, texts, codec.parsed_type))
