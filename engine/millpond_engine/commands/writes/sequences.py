"""ALTER SEQUENCE. DuckDB cannot change or rename a sequence, so it is made again, with the defaults that use it."""

from collections.abc import Iterator
from dataclasses import replace

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.names import Parts
from millpond_dialect.postgres.compound import AlterSequence, Rename
from millpond_dialect.postgres.sequences import SequenceOptions, read_sequence_options
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.commands.writes.sequence_notes import noted_sequences, noting
from millpond_engine.commands.writes.serials import reference, sequence_uses
from millpond_engine.duck.resolution import find_sequence, is_temporary, no_such_relation

_DEFINITION = """
SELECT sql, last_value, increment_by, comment FROM system.main.duckdb_sequences()
WHERE database_name = $1 AND schema_name = $2 AND sequence_name = $3
"""


def altering_sequence(
    connection: DuckDBPyConnection, parts: Parts, change: Rename | AlterSequence
) -> Iterator[Statement]:
    """Yield the statements that rename a sequence or change its options. Run each before asking for the next."""
    old = find_sequence(connection, parts)
    if old is None:
        if change.if_exists:
            return
        raise no_such_relation(parts)
    new = old.sibling(change.new_name) if isinstance(change, Rename) else old
    wanted = change.options if isinstance(change, AlterSequence) else SequenceOptions()
    uses = [use for use in sequence_uses(connection) if use.sequence == old]
    columns = {f"ALTER TABLE {use.table.sql} ALTER COLUMN {quote_name(use.column)}": use for use in uses}
    yield from (classify(f"{alter} SET DEFAULT NULL") for alter in columns)
    # Other writers of those tables can no longer commit, so the sequence is read only now.
    noted = noted_sequences(connection)[old]
    [(sql, last, step, comment)] = connection.execute(_DEFINITION, [old.database, old.schema, old.name]).fetchall()
    cursor = Cursor(sql)
    cursor.until("increment")
    current = read_sequence_options(cursor).given  # Its START is the number that it gives next.
    options = current | ({"maxvalue": None} if wanted.bits else {}) | {"start": str(noted.start)} | wanted.given
    upcoming = current["start"] if wanted.restart is None else wanted.restart or options["start"]
    yield classify(f"DROP SEQUENCE {old.sql}")
    yield classify(
        f"CREATE {'TEMP ' if is_temporary(new) else ''}SEQUENCE {new.sql} {replace(wanted, given=options).sql}"
    )
    if wanted.restart is None and last is not None and str(last + step) == upcoming:
        yield classify(f"SELECT setval({quote_text(new.sql)}, {last}, true)")  # A new increment counts from here.
    elif upcoming != options["start"]:
        yield classify(f"SELECT setval({quote_text(new.sql)}, {upcoming}, false)")
    if noted.purpose:
        yield noting(new, noted.purpose, options["start"] or noted.start)
    else:
        yield classify(f"COMMENT ON SEQUENCE {new.sql} IS {quote_text(comment)}")
    for alter, first in columns.items():
        mentions = (use.token for use in uses if (use.table, use.column) == (first.table, first.column))
        edits = [Edit.of(token, token, quote_text(reference(new))) for token in mentions]
        yield classify(f"{alter} SET DEFAULT {apply_edits(first.default, edits)}")
