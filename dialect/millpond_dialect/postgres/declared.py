"""Spells the types that PostgreSQL has and DuckDB forgets: `jsonb`, `varchar(n)`, `char(n)` and `timestamp(p)`.

Each is written as the type that holds it, with its schema in front. DuckDB keeps that spelling in the text of a view
or a default, so a cast to it marks a value, and a default with such a cast marks a column:
`doc JSON DEFAULT CAST(NULL AS "system".main."json")`. Plain DuckDB reads them as what they are.

DuckDB's timestamps take no such precision. A statement has it in a comment within the type's name, and a column has it
in its default, which rounds to it.
"""

import re

JSONB = '"system".main."json"'
VARCHAR, CHAR = '"system".main.varchar', '"system".main.bpchar'
_TYPE = re.compile(rf"(?:{re.escape(JSONB)}|(?:{re.escape(VARCHAR)}|{re.escape(CHAR)})\((\d+)\))(?:\[\])*")
_TIMESTAMP = re.compile(r'"system"\.main\./\*(?P<digits>[0-5])\*/(?P<name>timestamp(?:tz)?)')
# The catalog's SQL also uses the two patterns of defaults, and takes their groups by position.
ROUNDED_DEFAULT = re.compile(
    r"(?s)^\(?time_bucket\(to_microseconds\((?P<step>10+)\), \(CAST\((?P<value>.*) AS "
    r'"system"\.main\.(?P<name>timestamp(?:tz)?)\) \+ to_microseconds\(50*\)\)\)\)?$'
)
MARKED_DEFAULT = re.compile(rf"(?s)^\(?CAST\((?P<value>.*) AS (?P<type>{_TYPE.pattern})\)\)?$")
_AS_TYPED = re.compile(
    r"(?:jsonb|(?:(varchar|char(?:acter)?\s+varying)|char(?:acter)?|bpchar)\s*\(\s*(\d+)\s*\))\s*((?:\[\])*)"
)


def is_jsonb(declared: str) -> bool:
    """Return whether a type is jsonb, or an array of it."""
    return declared.startswith(JSONB)


def length_limit(declared: str) -> int | None:
    """Return the n of `varchar(n)`, of `char(n)` or of an array of either, and None for any other type."""
    found = _TYPE.fullmatch(declared)
    return int(found[1]) if found and found[1] else None


def rounded_timestamp(name: str, digits: int) -> str:
    """Return the type of a `timestamp` or `timestamptz` whose seconds have this many decimals."""
    return f'"system".main./*{digits}*/{name}'


def precision(declared: str) -> int | None:
    """Return the p of `timestamp(p)` or `timestamptz(p)`, and None for any other type."""
    found = _TIMESTAMP.fullmatch(declared)
    return int(found["digits"]) if found else None


def holder(declared: str) -> str:
    """Return DuckDB's name for the type that holds one of these."""
    if precision(declared) is not None:
        return "TIMESTAMP WITH TIME ZONE" if declared.endswith("tz") else "TIMESTAMP"
    return ("JSON" if is_jsonb(declared) else "VARCHAR") + "[]" * declared.count("[]")


def declared_type(text: str) -> str:
    """Return the one of these types with which a text starts, or "" if it starts with none."""
    found = _TYPE.match(text) or _TIMESTAMP.match(text)
    return found[0] if found else ""


def as_declared(type_: str) -> str:
    """Return the one of these types that PostgreSQL means by a type's name, or "" if it means another."""
    if (found := _AS_TYPED.fullmatch(type_.lower())) is None:
        return ""
    is_varying, limit, brackets = found.groups()
    return (f"{VARCHAR if is_varying else CHAR}({limit})" if limit else JSONB) + brackets


def marked_default(value: str | None, declared: str) -> str:
    """Return the default that gives a column this value and this type."""
    if found := _TIMESTAMP.fullmatch(declared):
        step, exact = 10 ** (6 - int(found["digits"])), f"""CAST({value or "NULL"} AS "system".main.{found["name"]})"""
        return f"time_bucket(to_microseconds({step}), ({exact} + to_microseconds({step // 2})))"
    return f"CAST({value or 'NULL'} AS {declared})" if declared else value or "NULL"


def read_default(default: str | None) -> tuple[str | None, str]:
    """Return the value and the type that `marked_default` was given. The type is "" if the default has no mark."""
    value, declared = default, ""
    if found := MARKED_DEFAULT.fullmatch(default or ""):
        value, declared = found["value"], found["type"]
    elif found := ROUNDED_DEFAULT.fullmatch(default or ""):
        value, declared = found["value"], rounded_timestamp(found["name"], 7 - len(found["step"]))
    return None if value == "NULL" else value, declared
