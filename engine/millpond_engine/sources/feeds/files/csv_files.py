"""Reading a source's CSV files with the reader of COPY FROM STDIN, and finding their columns."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from os.path import splitext

import pyarrow as pa
import pyarrow.compute as pc
from duckdb.sqltypes import VARCHAR

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.bulk.cells import Array
from millpond_engine.codecs.copy.preamble import Start, read_start
from millpond_engine.codecs.copy.reading import CopyReader, Loaded
from millpond_engine.codecs.table import codec_for
from millpond_engine.codecs.types.strings import Text
from millpond_engine.model.cell_text import heading_key
from millpond_engine.query.analysis.files.listing import Stamp
from millpond_engine.sources.feeds.files.csv_header import Header, column_names, read_header
from millpond_engine.sources.feeds.files.folders import COMPRESSIONS, Folder
from millpond_engine.sources.feeds.files.inference import TextColumn
from millpond_engine.sources.feeds.files.options import FileOptions
from millpond_engine.sources.feeds.files.reader import of_readable
from millpond_engine.sources.feeds.files.totals import LastLine, is_total

_TEXT = codec_for(VARCHAR)
_BLOCK_BYTES = 4 << 20


class CsvFiles:
    """`on_total` is given the path and the line of each row that is judged to be a total, and left out."""

    def __init__(self, folder: Folder, options: FileOptions, on_total: Callable[[str, int], object]) -> None:
        self._folder, self._options, self._total_row, self._on_total = folder, options.copy, options.total_row, on_total
        self._header = partial(read_header, options=options.copy, takes_extra_columns=options.has_declared_columns)

    def rows(self, stamp: Stamp, codecs: Mapping[str, Codec]) -> Iterator[Loaded]:
        """Yield the file's rows, without those that are only separators, or a last one that adds up the others."""
        with self._start(stamp) as start:
            if not start.data.strip():
                return
            header = self._header(start, names=list(codecs))
            last = LastLine(header.layout)
            yield from _read(header, last.others(), codecs)
        if last.record is None or self._total_row == "skip":
            return
        if not self._total_row and is_total(last.record, self._texts(stamp, list(codecs), header.layout.names)):
            self._on_total(stamp[0], last.record.line)
        else:
            at_last_line = header._replace(layout=header.layout._replace(line=last.record.line))
            yield from _read(at_last_line, [last.data], codecs)

    def columns(self, stamps: Sequence[Stamp], *, whole: bool) -> dict[str, str]:
        headers = of_readable(stamps, self._names)
        keys = {path: frozenset(map(heading_key, names)) for path, names in headers.items() if names}
        if not keys:
            return {}
        [(commonest, _)] = Counter(keys.values()).most_common(1)
        alike = [stamp for stamp in stamps if keys.get(stamp[0]) == commonest]
        names = headers[alike[0][0]]
        columns = {name: TextColumn() for name in names}

        def observe(stamp: Stamp) -> None:
            with closing(self._texts(stamp, names, names)) as parts:
                for part in islice(parts, None if whole else 1):
                    for column, texts in zip(columns.values(), part.table.columns, strict=True):
                        column.observe(texts)

        of_readable(alike, observe)
        for name, column in columns.items():
            if column.fits(name):
                message = f'"{alike[0][0]}" seems to have no header: its first line has "{name}"'
                hint = "Declare the columns. If the files have no header, also give HEADER false."
                raise SqlError(State.BAD_COPY_FILE_FORMAT, message, hint=hint)
        return {name: column.type for name, column in columns.items()}

    def _names(self, stamp: Stamp) -> list[str]:
        with self._start(stamp) as start:
            return column_names(start, self._options)

    def _texts(self, stamp: Stamp, names: list[str], wanted: list[str]) -> Generator[Loaded, None, None]:
        """Yield the `wanted` columns as text, without a last row that is labelled as a total."""
        with self._start(stamp) as start:
            header = self._header(start, names=names)
            yield from _read(header, LastLine(header.layout).others(), dict.fromkeys(wanted, _TEXT))

    @contextmanager
    def _start(self, stamp: Stamp) -> Iterator[Start]:
        compression = COMPRESSIONS.get(splitext(stamp[0])[1].lower())
        with self._folder.opened(stamp) as file:
            stream = pa.CompressedInputStream(pa.PythonFile(file, "r"), compression) if compression else file
            yield read_start(iter(partial(stream.read, _BLOCK_BYTES), b""), self._options)


class _Unspaced(Text):
    """Removes the space that follows the separator, and then leaves the values to another codec."""

    def __init__(self, codec: Codec, null: bytes) -> None:
        super().__init__(codec.type, codec.pg.name)
        self._codec, self._null = codec, null.decode()

    def parse_column(self, texts: Array) -> Array:
        values = pc.replace_substring_regex(texts, "^ ", "", max_replacements=1)
        return self._codec.parse_column(pc.if_else(pc.equal(values, self._null), None, values))


def _read(header: Header, payloads: Iterable[bytes], codecs: Mapping[str, Codec]) -> Iterator[Loaded]:
    format_, names = replace(header.layout.format, has_end_marker=False), header.layout.names
    in_file = [codecs.get(name, _TEXT) for name in names]
    if header.is_spaced:
        in_file[1:] = [_Unspaced(codec, format_.null) for codec in in_file[1:]]
    order = [names.index(name) for name in codecs]
    for part in CopyReader(format_, names, in_file).read(payloads, header.layout.line):
        table = part.table.select(order).rename_columns(part.table.column_names[: len(order)])
        lines, empty = part.lines, part.empty_rows
        if empty.true_count:
            kept = ~empty.to_numpy(zero_copy_only=False)
            table, lines = table.filter(kept), lines[kept]
        yield Loaded(table, lines)
