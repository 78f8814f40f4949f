"""What a server's catalog says of a table."""

from collections import Counter
from dataclasses import dataclass

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.targets.links.fit import Field
from millpond_engine.targets.links.postgres.server import Server
from millpond_engine.targets.setup import Place

OUR_COMMENT = "Published by Millpond, which replaces this table at each full load."

_TABLE = """
SELECT c.oid, c.relkind, obj_description(c.oid, 'pg_class'),
    (SELECT min(conname::text) FROM pg_constraint WHERE confrelid = c.oid AND confdeltype IN ('c', 'n', 'd')),
    ARRAY(
        SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
        WHERE indrelid = c.oid AND indpred IS NULL
    ),
    relkind IN ('r', 'p') AND NOT (relhasrules OR relrowsecurity)
FROM pg_class c WHERE c.oid = to_regclass({name})
"""
_FIELDS = """
SELECT attname, format_type(atttypid, atttypmod), coalesce(nullif(typbasetype, 0), atttypid),
    CASE typbasetype WHEN 0 THEN atttypmod ELSE typtypmod END, attnotnull AND NOT atthasdef AND attidentity = '',
    attgenerated <> '', attidentity = 'a'
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


@dataclass(frozen=True)
class Table:
    """`cascade` names a foreign key through which deleting its rows would change another table."""

    place: Place
    fields: list[Field]
    oid: int
    kind: str
    comment: str | None
    cascade: str | None
    indexed: list[str]
    copies_as_it_inserts: bool

    @property
    def is_ours(self) -> bool:
        return self.comment == OUR_COMMENT

    def require_loadable(self) -> None:
        if self.kind not in ("r", "p"):
            raise SqlError(State.WRONG_OBJECT_TYPE, f"{self.place} is not a table, so nothing can be published to it")
        if self.cascade:
            raise SqlError(
                State.DEPENDENT_OBJECTS_STILL_EXIST,
                f'Loading {self.place} would change other rows through the ON DELETE of foreign key "{self.cascade}"',
                hint="A load deletes rows and inserts them again. Make the key NO ACTION and DEFERRABLE.",
            )


def look_up(server: Server, place: Place) -> Table | None:
    for row in server.run(_TABLE.format(name=quote_text(place.sql))):
        return Table(place, [Field(*each) for each in server.run(_FIELDS.format(oid=row[0]))], *row)
    return None


def require_table(server: Server, place: Place) -> Table:
    if table := look_up(server, place):
        return table
    raise SqlError(State.UNDEFINED_TABLE, f"Table {place} does not exist")


def require_distinct_names(table: str, fields: list[Field]) -> None:
    """Where columns are named here, `a` and `"A"` are one name."""
    [(name, count)] = Counter(fold(field.name) for field in fields).most_common(1) or [("", 0)]
    if count > 1:
        raise SqlError(
            State.AMBIGUOUS_COLUMN,
            f'Table {table} has several columns called "{name}", but for letter case',
            hint="Give them other names in a view on the target, and use that.",
        )


def create_schema(server: Server, place: Place) -> None:
    """CREATE SCHEMA IF NOT EXISTS would need the right to create one even where it exists."""
    if not server.run(f"SELECT 1 FROM pg_namespace WHERE nspname = {quote_text(place.schema)}"):
        server.run(f"CREATE SCHEMA {quote_name(place.schema)}")


def create_table(server: Server, place: Place, fields: list[Field], *, is_ours: bool = False) -> None:
    create_schema(server, place)
    server.run(f"CREATE TABLE {place.sql} ({definitions(fields)})")
    if is_ours:
        server.run(f"COMMENT ON TABLE {place.sql} IS {quote_text(OUR_COMMENT)}")


def definitions(fields: list[Field]) -> str:
    return ", ".join(f"{quote_name(field.name)} {field.type}" for field in fields)


def names(fields: list[Field], prefix: str = "") -> str:
    return ", ".join(prefix + quote_name(field.name) for field in fields)
