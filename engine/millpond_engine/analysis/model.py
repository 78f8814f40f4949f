"""What is known about a view's query."""

from dataclasses import dataclass
from typing import Literal

from millpond_engine.names import Column, Name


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
    """

    function: str
    patterns: tuple[str, ...]
    options: tuple[tuple[str, str], ...]
    columns: tuple[Column, ...]
    placeholder: Name


@dataclass(frozen=True)
class Analysis:
    """`tables` holds, for each base table, the columns that the query uses, in the table's order.

    `opaque` names the sources whose changes cannot be seen, and `volatile` what can differ between two runs over
    the same rows. `expanded` is the query with plain views and macros inlined and every table fully qualified;
    when that is impossible, `unexpandable` says why. `incremental_form` is `expanded` with each file scan
    replaced by its placeholder.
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
