"""Telling whether the last line of a CSV file is a row of totals, which is not data."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.copy.blocks import count_of
from millpond_engine.codecs.copy.delimited import DelimitedReader, Record
from millpond_engine.codecs.copy.format import BadRow
from millpond_engine.codecs.copy.preamble import Layout, sample
from millpond_engine.codecs.copy.reading import Loaded
from millpond_engine.model.cell_text import TOTAL_LABEL, is_row_of_totals

_NUMBER = r"^\s*[-+]?\d+(\.\d*)?\s*$"


class LastLine:
    """Holds back a file's last line if it is labelled as a total. It is then in `record` and `data`."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.record: Record | None = None
        self.data = b""

    def others(self) -> Iterator[bytes]:
        format_, line = self._layout.format, self._layout.line
        held: deque[bytes] = deque()
        for payload in self._layout.payloads:
            held.append(payload)
            if len(held) > 2:
                line += count_of(format_.newline, held[0])
                yield held.popleft()
        end = b"".join(held)
        start = end.rstrip(b" \t\r\n" + format_.delimiter).rfind(format_.newline) + 1
        records = sample(DelimitedReader(format_, ()), end[start:], 1)
        if records and re.fullmatch(TOTAL_LABEL, next(filter(None, _cells(records[0])), "")):
            self.record = records[0]._replace(line=line + end.count(format_.newline, 0, start))
            end, self.data = end[:start], end[start:]
        yield end


def is_total(record: Record, others: Iterable[Loaded]) -> bool:
    """Return whether a labelled row adds up the `others`, which are text in the file's order, or refuse it."""
    cells = _cells(record)
    sums = {index: 0.0 for index, cell in enumerate(cells) if re.match(_NUMBER, cell)}
    rows_above = 0
    for part in others if sums else ():
        rows_above += len(part)
        for index in sums.keys() & range(part.table.num_columns):
            texts = part.table.column(index)
            numbers = pc.utf8_trim_whitespace(texts.filter(pc.match_substring_regex(texts, _NUMBER)))
            sums[index] += pc.sum(numbers.cast(pa.float64())).as_py() or 0
    has_blanks = not all(cells)
    matches = [
        math.isclose(total, float(cells[index]), abs_tol=10.0 ** -len(cells[index].partition(".")[2]) / 2)
        for index, total in sums.items()
        if total or float(cells[index]) or has_blanks  # A column of zeros adds up in any row.
    ]
    has_text = sum(map(bool, cells)) > len(sums) + 1
    verdict = is_row_of_totals(matches, has_blanks=has_blanks, has_text=has_text, rows_above=rows_above)
    if verdict is None:
        doubt = "could also be data" if any(matches) else "has the sum of no column"
        message = f'the last row is labelled "{next(filter(None, cells))}", but {doubt}'
        hint = "Correct the file, or give the source TOTAL_ROW 'skip' or 'load'."
        raise BadRow(SqlError(State.BAD_COPY_FILE_FORMAT, message, hint=hint), record.line)
    return verdict


def _cells(record: Record) -> list[str]:
    return [(field or b"").decode(errors="replace").strip() for field in record.fields]
