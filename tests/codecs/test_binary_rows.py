"""Binary input is cut into the fields that were written, whatever they hold and wherever a block ends."""

import struct
from random import Random

import pytest

from millpond_engine.codecs.bulk.spans import Spans
from millpond_engine.codecs.copy import blocks
from millpond_engine.codecs.copy.binary import BinaryReader
from millpond_engine.codecs.copy.format import BINARY_HEADER, BINARY_TRAILER, BadRow


def packed(row):
    fields = (b"\xff" * 4 if field is None else struct.pack(">i", len(field)) + field for field in row)
    return struct.pack(">H", len(row)) + b"".join(fields)


def random_rows(random):
    """Columns keep one size for a while, and values look like rows."""
    usual = random.choices([0, 1, 4, 8, 16, 40, 60], k=random.choice([1, 2, 3, 9]))
    chances = random.choices([0, 0, 0.02, 0.5], k=len(usual))
    decoys = packed([bytes(size) for size in usual]) + packed([None] * len(usual)) * 20

    def field(size, chance):
        size = random.choice([None, None, random.randrange(70)]) if random.random() < chance else size
        return None if size is None else decoys[random.choice([0, 0, 1, 7]) :][:size]

    return [tuple(map(field, usual, chances)) for _ in range(random.randint(1, 80))]


def read(data, width):
    reader, rows = BinaryReader(width), []
    for block in reader.blocks(data[start : start + 7] for start in range(0, len(data), 7)):
        columns, lines = reader.split(block)
        assert lines[0] == len(rows) + 1
        rows += zip(*((each.cells() if isinstance(each, Spans) else each).to_pylist() for each in columns), strict=True)
    return rows


@pytest.mark.parametrize("block_bytes", [30, 500, 1 << 20])
def test_rows_of_changing_shapes(monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", block_bytes)
    random = Random(block_bytes)
    for _ in range(60):
        rows = random_rows(random)
        data, width = BINARY_HEADER + b"".join(map(packed, rows)), len(rows[0])
        assert read(data + random.choice([b"", BINARY_TRAILER]), width) == rows
        bad_size = packed([b""] * width)[:-4] + struct.pack(">i", -2)
        for bad in packed(rows[0])[:-1], packed([*rows[0], None]), bad_size + packed(rows[0]):
            with pytest.raises(BadRow) as failure:
                read(data + bad, width)
            assert failure.value.line == len(rows) + 1
