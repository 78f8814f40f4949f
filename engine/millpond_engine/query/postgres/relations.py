"""What the translation needs to know of a table's columns, beyond the types that DuckDB's binder gives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class RelationColumn(NamedTuple):
    """A column of a table or a view.

    `type` is DuckDB's. `declared` is jsonb, varchar(n), char(n), an array of one or timestamp(p), and otherwise "".
    One that `is_key` is part of the primary key.
    """

    name: str
    type: str
    declared: str = ""
    default: str | None = None
    is_key: bool = False


Relations = Callable[[Sequence[str]], Sequence[RelationColumn]]
"""Returns the columns of the table or view that has this name, or none if there is no such relation."""
