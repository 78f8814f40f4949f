"""A statement's tokens, and what is read from them on demand."""

from functools import cached_property

from millpond_dialect.caching import cached_by_size
from millpond_dialect.dml.nodes import Dml
from millpond_dialect.dml.reader import read_dml
from millpond_dialect.dml.references import Reference, references
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.outline import outline
from millpond_dialect.lexing.tokens import Token, tokenize


class Lexed:
    """One text, tokenized once. The rows of a long VALUES list are tokenized only if `tokens` is asked for."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.outline = outline(text)

    @cached_property
    def tokens(self) -> list[Token]:
        return self.outline.tokens if self.outline.is_complete else tokenize(self.text)

    @cached_property
    def dml(self) -> Dml | None:
        """The clauses of a write. Their tokens lack all but the last rows of a long VALUES list."""
        return self._read_dml(self.outline.tokens)

    @cached_property
    def whole_dml(self) -> Dml | None:
        """The clauses of a write, with the tokens of every row."""
        return self.dml if self.outline.is_complete else self._read_dml(self.tokens)

    def _read_dml(self, tokens: list[Token]) -> Dml | None:
        try:
            return read_dml(Cursor(self.text, tokens))
        except SqlError:
            return None

    @cached_property
    def reads(self) -> tuple[Reference, ...]:
        return tuple(references(self.outline.tokens))


# Tokens take some fifty times the room of their text, so far fewer of them are kept than of classified statements.
lex = cached_by_size(Lexed, tiers=((512, 256), (8192, 16), (1_048_576, 1)))
