"""Lets statements that differ only in some integers, such as the key that they look up, share one translation.

A template has a stand-in for each such integer. It is translated like any statement, and the integers are put back.
"""

import re
from typing import NamedTuple

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.dml.nodes import Insert
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import Token, tokenize

COMPARISONS = frozenset({"=", "<>", "!=", "<", "<=", ">", ">="})

_COMMANDS = ("SELECT", "INSERT", "UPDATE", "DELETE")
# These need two expressions to be the same, which their stand-ins would not be.
_MATCHING = frozenset({"group", "distinct", "union", "intersect", "except"})
_ENDINGS = frozenset({")", ",", ";", "and", "or", "where", "order", "limit", "for", "returning"})
_INTEGER = re.compile(r"0|[1-9][0-9]{0,8}")
_FIRST_STAND_IN = 987_650_000
_STAND_IN = re.compile(r"98765[0-9]{4}")
# Over a letter for each token. The integer is compared, or is added to a column that is compared or assigned.
_OPERAND = re.compile(r"=(?:n(?:\.n)*[+-])?-?(9)(?=e|$)")


class Template(NamedTuple):
    """A statement's text with stand-ins, and the integer of each."""

    text: str
    integers: dict[str, str]

    def survives_in(self, translation: str) -> bool:
        """Return whether the translation still has every stand-in, and only as a number."""
        found = {token.text for token in tokenize(translation) if _STAND_IN.search(token.text)}
        return found == self.integers.keys()

    def filled(self, translation: str) -> str:
        return _STAND_IN.sub(lambda found: self.integers[found[0]], translation)


def template_of(statement: Statement) -> Template | None:
    """Return the statement's template, or None if no integer stands where its value cannot affect the translation."""
    if statement.command not in _COMMANDS or statement.pipeline or not _MATCHING.isdisjoint(statement.words):
        return None
    tokens = statement.tokens
    chosen = [tokens[found.start(1)] for found in _OPERAND.finditer("".join(map(_letter, tokens)))]
    if isinstance(statement.dml, Insert):
        values = (each.tokens for each in statement.dml.row)
        chosen += (value[-1] for value in values if "".join(map(_letter, value)) in ("9", "-9"))
    if not chosen or _STAND_IN.search(statement.text):
        return None
    stand_ins = {str(number): token for number, token in enumerate(chosen, _FIRST_STAND_IN)}
    text = apply_edits(statement.text, (Edit.of(token, token, number) for number, token in stand_ins.items()))
    return Template(text, {number: token.text for number, token in stand_ins.items()})


def _letter(token: Token) -> str:
    if token.key in _ENDINGS:
        return "e"
    if token.is_name:
        return "n"
    if token.key in COMPARISONS:
        return "="
    return "9" if _INTEGER.fullmatch(token.key) else token.key if token.key in ("+", "-", ".") else "?"
