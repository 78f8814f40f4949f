"""Keeps in a sequence's comment what DuckDB forgets about it.

DuckDB forgets OWNED BY when the table is altered, and the start when the database is opened again.
"""

import re
from enum import StrEnum
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.quoting import quote_text
from millpond_engine.model.names import Name


class Purpose(StrEnum):
    """What a sequence is for, in the words of its comment. Older files have SERIAL for an identity too."""

    SERIAL = "Numbers a SERIAL or IDENTITY column"
    IDENTITY = "Numbers an IDENTITY column"
    FREE = "Belongs to no column"


SEQUENCE_NOTE = rf"^(?:({Purpose.SERIAL}|{Purpose.IDENTITY})|{Purpose.FREE})(?:; starts at (-?\d+))?$"
"""Matches such a comment. The first group is empty unless the sequence belongs to a column. The second is its start."""

_SEQUENCES = """
SELECT database_name, schema_name, sequence_name, comment, start_value, increment_by, min_value, max_value
FROM system.main.duckdb_sequences()
"""


class NotedSequence(NamedTuple):
    """A sequence's options. `purpose` is None if it has no note, as when a user's comment has taken its place."""

    purpose: Purpose | None
    start: int
    step: int
    low: int
    high: int

    @property
    def is_owned(self) -> bool:
        return self.purpose in (Purpose.SERIAL, Purpose.IDENTITY)


def noted_sequences(connection: DuckDBPyConnection) -> dict[Name, NotedSequence]:
    """Return every sequence. One whose note has no start is taken to start at its bound."""
    found = {}
    for *name, comment, start, step, low, high in connection.execute(_SEQUENCES).fetchall():
        note = re.match(SEQUENCE_NOTE, comment or "")
        purpose = Purpose(note[1] or Purpose.FREE) if note else None
        first = int(note[2] or (low if step > 0 else high)) if note else start
        found[Name(*name)] = NotedSequence(purpose, first, step, low, high)
    return found


def noting(sequence: Name, purpose: Purpose, start: int | str) -> Statement:
    """Return the statement that writes a sequence's note."""
    return classify(f"COMMENT ON SEQUENCE {sequence.sql} IS {quote_text(f'{purpose}; starts at {start}')}")
