"""A classified statement, and the writes that it makes."""

from dataclasses import dataclass
from enum import StrEnum

from millpond_dialect.classifying.lexed import Lexed, lex
from millpond_dialect.dml.nodes import Dml
from millpond_dialect.dml.references import Reference
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import Token
from millpond_dialect.names import Parts
from millpond_dialect.pipeline.nodes import PipelineStatement


class Verb(StrEnum):
    """What a statement does to a named object."""

    INSERT = "INSERT"  # also COPY FROM, ON CONFLICT DO NOTHING and OR IGNORE
    UPDATE = "UPDATE"
    DELETE = "DELETE"  # also TRUNCATE
    UPSERT = "UPSERT"  # ON CONFLICT DO UPDATE and OR REPLACE
    MERGE = "MERGE"
    CREATE = "CREATE"
    REPLACE = "REPLACE"  # CREATE OR REPLACE
    ALTER = "ALTER"
    RENAME = "RENAME"  # of the object itself; renaming a column is ALTER
    DROP = "DROP"
    INDEX = "INDEX"  # CREATE INDEX, named by its table
    COMMENT = "COMMENT"  # on the object or one of its columns
    TRIGGER = "TRIGGER"  # CREATE or DROP TRIGGER, named by its table


class Kind(StrEnum):
    """The kind of object that a statement changes."""

    TABLE = "TABLE"
    VIEW = "VIEW"
    MACRO = "MACRO"
    SCHEMA = "SCHEMA"
    DATABASE = "DATABASE"  # ATTACH is CREATE, DETACH is DROP, and COPY FROM DATABASE is INSERT
    SEQUENCE = "SEQUENCE"
    TYPE = "TYPE"
    INDEX = "INDEX"
    OTHER = "OTHER"


@dataclass(frozen=True)
class Write:
    """One object that a statement changes. RENAME sets `new_name`, and DML in a CTE or trigger is `nested`."""

    verb: Verb
    kind: Kind
    name: Parts
    temporary: bool = False
    new_name: str | None = None
    nested: bool = False


@dataclass(frozen=True)
class Statement:
    """The text of one statement, and what its tokens show about it.

    `command` is PostgreSQL's command tag without its counts: SELECT for every kind of query, INSERT, CREATE TABLE,
    REFRESH MATERIALIZED VIEW, and so on; otherwise the first word in upper case, and "" for an empty statement.
    `writes` covers CTEs, EXPLAIN ANALYZE, the body of PREPARE and the body of CREATE TRIGGER.
    `words` holds every name and keyword, folded and without quotes; `calls` holds those that may be called.
    `prepared_name` is the folded name after PREPARE, EXECUTE (also under EXPLAIN ANALYZE) or DEALLOCATE.
    """

    text: str
    command: str
    pipeline: PipelineStatement | None = None
    writes: tuple[Write, ...] = ()
    words: frozenset[str] = frozenset()
    calls: frozenset[str] = frozenset()
    prepared_name: str | None = None

    @property
    def lexed(self) -> Lexed:
        """The tokenized text. It is looked up in a cache, so that a statement that is kept stays small."""
        return lex(self.text)

    @property
    def tokens(self) -> list[Token]:
        """Every token of the text. The list is shared, and must not be changed."""
        return self.lexed.tokens

    @property
    def dml(self) -> Dml | None:
        """The clauses of an INSERT, UPDATE, DELETE or MERGE. None for other statements, or if they are unreadable."""
        return self.lexed.dml

    @property
    def reads(self) -> tuple[Reference, ...]:
        """The relations that the text names as inputs. What views and macros read in turn is not included."""
        return self.lexed.reads

    def cursor(self, index: int = 0) -> Cursor:
        return Cursor(self.text, self.tokens, index)
