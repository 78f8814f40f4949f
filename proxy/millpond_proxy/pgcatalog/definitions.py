"""The files in sql/, read into the temporary objects that they define.

    CREATE TABLE name AS query      kept until the schema changes
    CREATE VIEW name AS query       evaluated by every statement
    CREATE TABLE name (columns)     filled by facts.py; as a VIEW, filled again for every statement
    CREATE FUNCTION name(parameters) RETURNS type AS expression

Bodies are in DuckDB's SQL, and declared types are PostgreSQL's. A function that returns SETOF or TABLE gives a list,
of structs if the TABLE has several columns.
A name that starts with an underscore is private, and `main.f` is DuckDB's own `f` where there is one here too.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import TokenKind, tokenize
from millpond_engine.api import CATALOG_PREFIX, quoted_identifier
from millpond_proxy.pgcatalog.relations import INFORMATION_SCHEMA, RELATIONS, Attribute

PREFIX = CATALOG_PREFIX
GENERAL_FILE = "general.sql"
# Functions whose bodies facts.py writes.
COMPUTED = frozenset({"_login", "_session", "_sequence_note", "_view_note", "_marked_default", "_rounded_default"})

_COMMENT = re.compile(r"^--.*", re.MULTILINE)
_FUNCTION = re.compile(r"FUNCTION (\w+)\((.*?)\) RETURNS (SETOF |TABLE )?(\w+|\(.*?\)) AS\s(.*)", re.DOTALL)
_QUERY = re.compile(r"(TABLE|VIEW) ([\w.]+) AS\s(.*)", re.DOTALL)
_FACT = re.compile(r"(TABLE|VIEW) (\w+) \((.*)\)(?: USING (\w+))?", re.DOTALL)


class Parameter(NamedTuple):
    name: str
    type: str
    default: str | None


@dataclass(frozen=True)
class Function:
    """A function of the SQL files. `fields` are the columns of one that returns TABLE.

    One that `is_general` is used only in catalog queries, because DuckDB has a namesake or nothing else needs it.
    """

    name: str
    parameters: tuple[Parameter, ...]
    returns: str
    is_set: bool
    fields: tuple[Attribute, ...]
    body: str
    is_general: bool


@dataclass(frozen=True)
class Query:
    """A relation that a query defines. One that `is_live` is evaluated by every statement, and others are cached."""

    name: str
    is_live: bool
    body: str


@dataclass(frozen=True)
class Fact:
    """A relation whose rows facts.py supplies, after reading the relation that `using` names."""

    name: str
    is_live: bool
    attributes: tuple[Attribute, ...]
    using: str | None


def physical(name: str) -> str:
    """Return the name of a definition's temporary object."""
    return PREFIX + name.replace(".", "_")


def _read() -> Iterator[Function | Query | Fact]:
    for file in (files(__package__) / "sql").iterdir():
        content = _COMMENT.sub("", file.read_text())
        for text in re.split(r"^CREATE ", content, flags=re.MULTILINE)[1:]:
            yield _definition(text.strip().removesuffix(";"), file.name)


def _definition(text: str, file: str) -> Function | Query | Fact:
    if match := _QUERY.fullmatch(text):
        return Query(match[2], match[1] == "VIEW", match[3])
    if match := _FACT.fullmatch(text):
        return Fact(match[2], match[1] == "VIEW", _attributes(match[3]), match[4])
    match = _FUNCTION.fullmatch(text)
    assert match, text
    name, listed, shape, returns, body = match.groups()
    parameters = tuple(Parameter(*each.groups()) for each in re.finditer(r"(\w+) (\w+)(?: := ([^,]+))?", listed))
    fields = _attributes(returns)
    returns = fields[0].type if len(fields) == 1 else "record" if fields else returns
    return Function(name, parameters, returns, bool(shape), fields, body, file == GENERAL_FILE)


def _attributes(listed: str) -> tuple[Attribute, ...]:
    return tuple(Attribute(name, type_name) for name, type_name in re.findall(r"(\w+) (\w+)", listed))


DEFINITIONS = {definition.name: definition for definition in _read()}
FUNCTIONS = {name: each for name, each in DEFINITIONS.items() if isinstance(each, Function)}
_NAMES = {physical(name): name for name in (*DEFINITIONS, *RELATIONS, *COMPUTED)}


def mentioned(words: frozenset[str]) -> frozenset[str]:
    """Return the definitions whose temporary objects are named by these words."""
    return frozenset(_NAMES[word] for word in words if word in _NAMES)


@cache
def linked(body: str) -> tuple[str, frozenset[str]]:
    """Return a body with the temporary objects' names substituted, and the definitions that it needs."""
    body = body.replace("{quoted_identifier}", quoted_identifier())
    tokens = tokenize(body)
    keys = ["", "", *(token.key for token in tokens), ""]
    edits = []
    for token, qualifier, before, after in zip(tokens, keys, keys[1:], keys[3:], strict=False):
        name, start = token.key, token.start
        if (qualifier, before) == (INFORMATION_SCHEMA, "."):
            name, start = f"{INFORMATION_SCHEMA}.{name}", start - len(INFORMATION_SCHEMA) - 1
        is_ours = (name in FUNCTIONS and after == "(") or name in RELATIONS
        if token.kind is TokenKind.WORD and (name.startswith("_") or (is_ours and qualifier + before != "main.")):
            edits.append(Edit(start, token.end, physical(name)))
    return apply_edits(body, edits), mentioned(frozenset(edit.text for edit in edits))
