"""Every PostgreSQL type that Millpond sends or takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PgType:
    """A row of pg_type. `sql_name` is what format_type() prints; `length` is -1 when it varies."""

    oid: int
    name: str
    sql_name: str
    length: int
    category: str
    array_oid: int = 0
    element_oid: int = 0


_SCALARS = (
    PgType(16, "bool", "boolean", 1, "B", 1000),
    PgType(17, "bytea", "bytea", -1, "U", 1001),
    PgType(18, "char", '"char"', 1, "Z", 1002),
    PgType(19, "name", "name", 64, "S", 1003),
    PgType(20, "int8", "bigint", 8, "N", 1016),
    PgType(21, "int2", "smallint", 2, "N", 1005),
    PgType(22, "int2vector", "int2vector", -1, "A", 1006, 21),
    PgType(23, "int4", "integer", 4, "N", 1007),
    PgType(24, "regproc", "regproc", 4, "N", 1008),
    PgType(25, "text", "text", -1, "S", 1009),
    PgType(26, "oid", "oid", 4, "N", 1028),
    PgType(30, "oidvector", "oidvector", -1, "A", 1013, 26),
    PgType(114, "json", "json", -1, "U", 199),
    PgType(142, "xml", "xml", -1, "U", 143),
    PgType(194, "pg_node_tree", "pg_node_tree", -1, "Z"),
    PgType(700, "float4", "real", 4, "N", 1021),
    PgType(701, "float8", "double precision", 8, "N", 1022),
    PgType(705, "unknown", "unknown", -2, "X"),
    PgType(1042, "bpchar", "character", -1, "S", 1014),
    PgType(1043, "varchar", "character varying", -1, "S", 1015),
    PgType(1082, "date", "date", 4, "D", 1182),
    PgType(1083, "time", "time without time zone", 8, "D", 1183),
    PgType(1114, "timestamp", "timestamp without time zone", 8, "D", 1115),
    PgType(1184, "timestamptz", "timestamp with time zone", 8, "D", 1185),
    PgType(1186, "interval", "interval", 16, "T", 1187),
    PgType(1266, "timetz", "time with time zone", 12, "D", 1270),
    PgType(1560, "bit", "bit", -1, "V", 1561),
    PgType(1562, "varbit", "bit varying", -1, "V", 1563),
    PgType(1700, "numeric", "numeric", -1, "N", 1231),
    PgType(2205, "regclass", "regclass", 4, "N", 2210),
    PgType(2206, "regtype", "regtype", 4, "N", 2211),
    PgType(2950, "uuid", "uuid", 16, "U", 2951),
    PgType(3802, "jsonb", "jsonb", -1, "U", 3807),
)
_ARRAYS = tuple(
    PgType(scalar.array_oid, f"_{scalar.name}", f"{scalar.sql_name}[]", -1, "A", element_oid=scalar.oid)
    for scalar in _SCALARS
    if scalar.array_oid
)
RECORD = PgType(2249, "record", "record", -1, "P", 2287)
"""The type of a row in a result. Nothing is read as one."""
RECORDS = PgType(2287, "_record", "record[]", -1, "P", element_oid=RECORD.oid)

PG_TYPES = _SCALARS + _ARRAYS
BY_OID = {pg_type.oid: pg_type for pg_type in PG_TYPES}
BY_NAME = {pg_type.name: pg_type for pg_type in PG_TYPES}
