"""Copying the rows that an UPDATE or an upsert left, for a statement that could not be run again to the same effect."""

from millpond_dialect.dml.nodes import Insert, Update, assigned_columns
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.transactions.exactness import has_same_inputs, uses_varying_default, variation
from millpond_engine.duck import seam
from millpond_engine.store.transactions.journal import Executed, Image, Inserted, Journal
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

_MOST_ROWS = 50_000


def take_images(transactor: Transactor, unit: Unit, journal: Journal) -> None:
    """Give an image to each step since the last savepoint that needs one, unless a later step has written its table."""
    written: set[str] = set()
    for step in reversed(journal.steps[journal.savepoints[-1].steps if journal.savepoints else 0 :]):
        if isinstance(step, Executed) and step.count is not None:
            is_last = step.table.key[2] not in written and not (step.image or step.others)
            if is_last and _needs_image(transactor, journal, step):
                step.image = _image(transactor, unit, journal, step)
            written |= step.others
        elif not isinstance(step, Inserted):
            return
        written.add(step.table.key[2])


def _needs_image(transactor: Transactor, journal: Journal, step: Executed) -> bool:
    may_vary = variation(transactor, step) or uses_varying_default(transactor, step)
    return bool(may_vary) or not has_same_inputs(transactor, step, journal.tick, trusts_count=False)


def _image(transactor: Transactor, unit: Unit, journal: Journal, step: Executed) -> Image | None:
    """Copy all the rows that the step has locked, if they are few and have a key that it left alone."""
    dml, table = step.effective.dml, step.table
    if isinstance(dml, Update):
        assigned = assigned_columns(dml.assignments)
    elif isinstance(dml, Insert) and dml.conflict:
        assigned = assigned_columns(dml.conflict.assignments)
    else:
        return None
    shape = transactor.shape(table)
    key = next((key for key in shape.keys if key and assigned.isdisjoint(key)), None)
    if key is None or not assigned or not assigned <= shape.stored.keys():
        return None
    transactor.locks.learn_types(step.rows)
    rows = f"FROM {table.sql} WHERE {step.rows.condition() if step.rows else 'true'} LIMIT {_MOST_ROWS + 1}"
    has_key = " AND ".join(f"{quote_name(column)} NOTNULL" for column in key)
    [(count, keyed)] = unit.query(f"SELECT system.main.count(*), system.main.count(*) FILTER ({has_key}) FROM ({rows})")
    if count > _MOST_ROWS or keyed != count or not journal.has_room_for(count):
        return None
    journal.copied_rows += count
    query = f"SELECT {', '.join(map(quote_name, shape.stored))} {rows}"
    copy = seam.register_collection(unit.connection, seam.submit(unit.connection, query, None))
    source, matches = quote_name(copy.name), " AND ".join(f"t.{quote_name(x)} = image.{quote_name(x)}" for x in key)
    sets = ", ".join(f"{quote_name(column)} = image.{quote_name(column)}" for column in sorted(assigned))
    update = f"UPDATE {table.sql} AS t SET {sets} FROM {source} AS image WHERE {matches}"
    insert = f"INSERT INTO {table.sql} SELECT image.* FROM {source} AS image ANTI JOIN {table.sql} AS t ON {matches}"
    return Image(copy, count, update, insert if isinstance(dml, Insert) else None)
