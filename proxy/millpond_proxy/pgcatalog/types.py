"""The types that pg_type lists, and how DuckDB holds the ones that the catalog's columns have.

A type goes by its name in pg_type, so `_oid` is an array of `oid`.
"""

import re

from millpond_dialect.decimals import WIDE_DECIMAL
from millpond_engine.codecs.pgtypes import PG_TYPES, RECORD, PgType

_CATALOG_ONLY = (
    PgType(28, "xid", "xid", 4, "U", 1011),
    PgType(869, "inet", "inet", -1, "I", 1041),
    PgType(1033, "aclitem", "aclitem", 12, "U", 1034),
    PgType(2202, "regprocedure", "regprocedure", 4, "N", 2207),
    RECORD,
    PgType(2276, "any", '"any"', 4, "P"),
    PgType(2277, "anyarray", "anyarray", -1, "P"),
    PgType(2278, "void", "void", 4, "P"),
    PgType(2279, "trigger", "trigger", 4, "P"),
    PgType(3220, "pg_lsn", "pg_lsn", 8, "U", 3221),
    PgType(3361, "pg_ndistinct", "pg_ndistinct", -1, "Z"),
    PgType(3402, "pg_dependencies", "pg_dependencies", -1, "Z"),
    PgType(4089, "regnamespace", "regnamespace", 4, "N", 4090),
    PgType(4096, "regrole", "regrole", 4, "N", 4097),
    PgType(5017, "pg_mcv_list", "pg_mcv_list", -1, "Z"),
)
_THEIR_ARRAYS = tuple(
    PgType(each.array_oid, f"_{each.name}", f"{each.sql_name}[]", -1, "A", element_oid=each.oid)
    for each in _CATALOG_ONLY
    if each.array_oid
)
TYPES = {each.name: each for each in (*PG_TYPES, *_CATALOG_ONLY, *_THEIR_ARRAYS)}

# These are numbers that read and print as names. The value is the stem of the functions that convert them.
REFERENCES = {name: name for name in ("regclass", "regtype", "regproc", "regnamespace", "regrole")} | {
    "regprocedure": "regproc"
}
# Arrays whose subscripts start at 0.
VECTORS = {"int2vector": "int2", "oidvector": "oid"}
INTEGERS = frozenset({"int2", "int4", "int8", "oid", "xid", *REFERENCES})
STRINGS = frozenset({"text", "name", "char", "varchar", "bpchar", "pg_node_tree"})
# A result column of one of these is announced as such, and not as the DuckDB type that holds it.
ANNOUNCED = frozenset({"oid", "name", "char", "varchar", "pg_node_tree", "_oid", "_name", "_char", *VECTORS})

_STORAGE = dict.fromkeys(INTEGERS, "INTEGER") | {
    "int2": "SMALLINT",
    "int8": "BIGINT",
    "bool": "BOOLEAN",
    "float4": "REAL",
    "float8": "DOUBLE",
    "numeric": WIDE_DECIMAL,
    "bytea": "BLOB",
    "interval": "INTERVAL",
    "timestamptz": "TIMESTAMPTZ",
}
_NEWER_TYPE = re.compile(r"json|xml|date|time|interval|bit|varbit|numeric|uuid|inet|record|any|void|trigger|pg_")


def element_of(name: str | None) -> str | None:
    """Return the type of an array's items, or None for any other type."""
    return name[1:] if name and name.startswith("_") else VECTORS.get(name or "")


def storage(name: str) -> str:
    """Return the DuckDB type that holds a PostgreSQL type."""
    element = element_of(name)
    return f"{storage(element)}[]" if element else _STORAGE.get(name, "VARCHAR")


def zero(name: str) -> str:
    """Return the SQL for a type's empty value, which fills a required column that has no meaning here."""
    if element_of(name):
        return "[]"
    return "''" if storage(name) in ("VARCHAR", "BLOB") else "0"


def function_stem(name: str) -> str:
    """Return the prefix of a type's `in`, `out`, `recv` and `send` functions, by whose names drivers know it."""
    if name.startswith("_"):
        return "array_"
    return f"{name}_" if _NEWER_TYPE.match(name) else name


_STEMS = sorted({"enum_", *map(function_stem, TYPES)})
_FIRST_FUNCTION_OID = 7000
TYPE_FUNCTIONS = {
    name: oid
    for oid, name in enumerate(
        (stem + job for stem in _STEMS for job in ("in", "out", "recv", "send")), _FIRST_FUNCTION_OID
    )
}
