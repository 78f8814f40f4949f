"""Describes what is known about a view's query."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from millpond_dialect.quoting import quote_name
from millpond_engine.model.lakes import LakeName
from millpond_engine.model.names import Column, Name, scratch_table

FileTypes = Mapping[str, Mapping[str, str]]
"""The `types` that each scan of a view had at its last run, by the scan's `reader`."""


@dataclass(frozen=True)
class Routine:
    """A plain view or a macro. `definition` changes whenever its meaning does."""

    kind: Literal["view", "macro"]
    definition: str


@dataclass(frozen=True)
class FileScan:
    """One call of a file reader over local paths.

    `options` is the SQL of its arguments after the paths, as (name, value) pairs.
    `columns` are those that the scan gives, followed by the hidden ones (such as `filename`) that the query asks for.
    `types` has the type of each column, or scalar inside one, that has had a value.
    It `has_untidy_lines` if a CSV file is read with `strict_mode` off, as one with mixed line endings must be.
    """

    function: str
    patterns: tuple[str, ...]
    options: tuple[tuple[str, str], ...]
    columns: tuple[Column, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict, compare=False)
    has_untidy_lines: bool = field(default=False, compare=False)

    @property
    def format(self) -> str:
        """Return "parquet", "csv" or "json", or an empty string for the readers of text and blobs."""
        return next((each for each in ("parquet", "csv", "json") if each in self.function), "")

    @property
    def reader(self) -> str:
        """Return a hash that identifies the call, whatever columns its files have."""
        return _digest(self.function, self.patterns, self.options)

    @property
    def placeholder(self) -> Name:
        return scratch_table(f"files_{_digest(self.function, self.patterns, self.options, self.columns)}")

    @property
    def selected(self) -> str:
        return ", ".join(quote_name(column.name) for column in self.columns)


@dataclass(frozen=True)
class LakeScan:
    """A query's use of a lake table. `mentioned` has the folded names that may mean its columns, or is None for all."""

    table: LakeName
    columns: tuple[Column, ...]
    mentioned: frozenset[str] | None

    @property
    def placeholder(self) -> Name:
        return self.table.view


@dataclass(frozen=True)
class Analysis:
    """What a query returns and reads. `tables` holds the columns used of each base table, in the table's order.

    `opaque` names the sources whose changes cannot be seen, and `volatile` what can differ between two runs over
    the same rows. `expanded` is the query with plain views and macros inlined and every table fully qualified;
    when that is impossible, `unexpandable` says why. `over_placeholders` is `expanded` with each file scan replaced by
    its placeholder, if there are any. `incremental_form` is whichever of the two an incremental plan can be made from.
    `rolling_form` is that with the time taken from a variable, if nothing else in the query is volatile.
    """

    columns: tuple[Column, ...]
    tables: dict[Name, tuple[Column, ...]]
    routines: dict[Name, Routine]
    files: tuple[FileScan, ...] = ()
    opaque: tuple[str, ...] = ()
    volatile: tuple[str, ...] = ()
    ordered: bool = False
    expanded: str | None = None
    unexpandable: str = ""
    incremental_form: str | None = None
    over_placeholders: str | None = None
    rolling_form: str | None = None
    lakes: tuple[LakeScan, ...] = ()

    @property
    def scans(self) -> tuple[FileScan | LakeScan, ...]:
        """The sources that a plan reads through a placeholder."""
        return (*self.files, *self.lakes)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
