"""Qualifies the macros and types in a new CHECK with their schemas.

DuckDB binds a check under each session's search path, also to list constraints, so a bare name can fail any listing.
"""

from collections.abc import Iterator

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import Token
from millpond_dialect.postgres.columns import cast_types
from millpond_dialect.quoting import quote_name
from millpond_engine.duck.resolution import is_temporary, search_path
from millpond_engine.model.names import Name
from millpond_engine.store.transactions.unit import Unit

_TYPES = "SELECT database_name, schema_name, type_name FROM system.main.duckdb_types() WHERE NOT internal"
_MACROS = """
SELECT database_name, schema_name, function_name FROM system.main.duckdb_functions()
WHERE NOT internal AND function_type = 'macro'
"""


def with_qualified_checks(unit: Unit, statement: Statement, table: Name) -> Statement:
    """Return a CREATE TABLE or ALTER TABLE whose checks name the schemas of what they use in the table's database."""
    if "check" not in statement.words or is_temporary(table):
        return statement
    tokens, edits = statement.tokens, []
    types = set(cast_types(tokens))
    for index in _bare_names_in_checks(tokens):
        token = tokens[index]
        is_type = index in types and token.folded in unit.store.features.types
        if is_type or (tokens[index + 1].key == "(" and token.folded in unit.store.functions.macros):
            existing = {Name(*row) for row in unit.query(_TYPES if is_type else _MACROS)}
            meanings = search_path(unit.connection).candidates(unit.connection, (token.value,))
            meant = next((each for each in meanings if each in existing), None)
            if meant and meant.key[0] == table.key[0]:
                edits.append(Edit.of(token, token, quote_name(meant.schema, token.value)))
    return classify(apply_edits(statement.text, edits)) if edits else statement


def _bare_names_in_checks(tokens: list[Token]) -> Iterator[int]:
    depth = 0
    for index in range(1, len(tokens) - 1):
        before, token, after = tokens[index - 1 : index + 2]
        if depth or before.key == "check":
            depth += (token.key == "(") - (token.key == ")")
        if depth and token.is_name and "." not in (before.key, after.key):
            yield index
