"""Running a statement that names a target's tables: on the target if it names no others, else locally on copies."""

from functools import cache, cached_property
from itertools import pairwise

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import outermost, tokenize
from millpond_dialect.postgres.columns import column_definitions
from millpond_dialect.quoting import fold
from millpond_engine.commands.remote.parameters import with_literals, with_values
from millpond_engine.duck import seam
from millpond_engine.duck.results import Result, Values, by_number
from millpond_engine.remote.postgres.copying import held_type, receive_result, result_type
from millpond_engine.remote.postgres.server import Server
from millpond_engine.remote.references import remote_table, target_names, without_target
from millpond_engine.remote.remotes import Remotes
from millpond_engine.sources.remote_tables import RemoteTables, scratch_name
from millpond_engine.store.transactor import Transactor

_WITH_QUERIES = frozenset({"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE TABLE", "CREATE VIEW"})
_WITH_LISTS = frozenset({"TRUNCATE TABLE", "DROP TABLE", "DROP VIEW", "DROP INDEX", "ANALYZE"})
_DDL = _WITH_LISTS | {"CREATE INDEX", "ALTER TABLE", "ALTER VIEW", "ALTER INDEX", "COMMENT", "GRANT", "REVOKE"}
_BEFORE_SUBJECT = frozenset({"table", "view", "index", "column", "sequence", "type", "on", "truncate", "analyze"})
_MODIFIERS = frozenset({"if", "exists", "only", "concurrently", "verbose", "(", ")"})
_ONLY_IN_DUCKDB = frozenset({"describe", "desc", "summarize", "pivot", "unpivot"})
_LOCKS = frozenset({"update", "share", "no", "key"})
_STORED = frozenset({"CREATE VIEW", "CREATE MACRO", "CREATE FUNCTION", "CREATE TRIGGER", "PREPARE"})


class RemoteStatement:
    """A statement that may name targets' objects. `names` are those names, as tokens."""

    def __init__(self, remotes: Remotes, transactor: Transactor, statement: Statement) -> None:
        self._remotes = remotes
        self.transactor, self.statement = transactor, statement
        self.tokens = statement.tokens
        self._servers = remotes.servers
        self.names = target_names(self.tokens, self._servers)

    @property
    def target(self) -> str:
        return self.names[0][0].folded

    @cached_property
    def remote_writes(self) -> list[Verb]:
        return [
            each.verb for each in self.statement.writes if len(each.name) > 2 and fold(each.name[0]) in self._servers
        ]

    @cached_property
    def runs_there(self) -> bool:
        """Whether one target runs it all."""
        command, writes = self.statement.command, self.statement.writes
        if len({each[0].folded for each in self.names}) != 1:
            return False
        if command in _DDL:
            return not self._acts_on_others
        if command not in _WITH_QUERIES or self.tokens[0].key in _ONLY_IN_DUCKDB:
            return False
        if command == "SELECT" and not writes and any(token.key == "into" for token in outermost(self.tokens)):
            return False
        reads_others = not all(remote_table(each.names, self._servers) for each in self.statement.reads)
        return len(self.remote_writes) == len(writes) and not reads_others

    @property
    def _acts_on_others(self) -> bool:
        """Whether DDL also names local objects. Sent there, `DROP TABLE pg.public.a, b` would drop the target's `b`."""
        tokens = [token for token in outermost(self.tokens) if token.key not in _MODIFIERS]
        starts = {each[0] for each in self.names}
        before_names = [before.key for before, token in pairwise(tokens) if token in starts]
        if not before_names or before_names[0] not in _BEFORE_SUBJECT:
            return True
        commas = sum(token.key == "," for token in tokens)
        return self.statement.command in _WITH_LISTS and before_names.count(",") < commas

    @cached_property
    def text_there(self) -> str:
        """The statement as the target must see it."""
        edits = without_target(self.names)
        # Teiid's definition of the status table uses `long`, which PostgreSQL lacks.
        types = (self.tokens[column[1]] for column in column_definitions(self.statement.text, self.tokens))
        edits += [Edit.of(each, each, "bigint") for each in types if each.key == "long"]
        text = apply_edits(self.statement.text, edits)
        tokens = [token for token in tokenize(text) if token.key != ";"]
        return ("SELECT * " if tokens[0].key == "from" else "") + text[: tokens[-1].end]

    @property
    def _locks_rows(self) -> bool:
        """Whether a query locks rows, and so writes. In a read-only transaction the target is left to refuse it."""
        is_read_only = self.transactor.transaction is not None and self.transactor.transaction.read_only
        return not is_read_only and any(a.key == "for" and b.key in _LOCKS for a, b in pairwise(self.tokens))

    def run_there(self, values: Values) -> Result:
        text = with_values(self.transactor, self.text_there, values)
        if self.statement.command == "SELECT" and not (self.statement.writes or self._locks_rows):
            with self._remotes.reading(self.transactor, self.target) as server:
                return run_on(server, self.transactor, text)
        return self._remotes.writing(
            self.transactor,
            self.target,
            lambda links: run_on(links.server(self.target), self.transactor, text),
        )

    def for_here(self, values: Values, *, executing: bool) -> Statement:
        """Return the statement over copies of the remote tables, which are empty unless it is `executing`."""
        command = self.statement.command
        if command in _DDL and self._acts_on_others:
            raise SqlError(
                State.FEATURE_NOT_SUPPORTED,
                f"{command} cannot name both a table of target '{self.target}' and one that is not",
                hint=f"Use a statement for each, or write every name as {self.target}.schema.table.",
            )
        if self.remote_writes:
            raise SqlError(
                State.FEATURE_NOT_SUPPORTED,
                f"{command} cannot change a table of target '{self.target}' from other sources",
                hint="Only INSERT can. Insert the rows into a table on the target first.",
            )
        if command in _STORED:
            raise SqlError(
                State.FEATURE_NOT_SUPPORTED,
                f"{command} cannot refer to a table of target '{self.target}'",
                hint="A materialized view can.",
            )
        return classify(over_copies(self._remotes, self.transactor, self.statement.text, values, executing=executing))


def over_copies(remotes: Remotes, transactor: Transactor, text: str, values: Values, *, executing: bool) -> str:
    """Return a statement's text over copies of the remote tables, which are empty unless it is `executing`."""
    tables, parameters = RemoteTables(remotes, transactor, text), by_number(values)
    if not (executing and tables.names):
        return tables.over({name: f"({tables.empty(name, fresh=True)})" for name in tables.names}, parameters)
    copies = {name: scratch_name(transactor.db.scratch) for name in tables.names}
    statement = cache(lambda: tables.over({name: copy.sql for name, copy in copies.items()}, parameters))
    tables.copy(copies, lambda: with_literals(transactor, statement(), values))
    return statement()


def describe_on(server: Server, transactor: Transactor, text: str) -> seam.Signature:
    """Return the result columns and parameters of a statement that runs on a target."""
    found, sqltype = server.describe(text), transactor.db.connection.sqltype
    return seam.Signature(
        [field.name for field in found.fields],
        [sqltype(result_type(field)) for field in found.fields],
        [(str(number), sqltype(held_type(each))) for number, each in enumerate(found.parameters, 1)],
        "query_result" if found.fields else "nothing",
        False,
    )


def run_on(server: Server, transactor: Transactor, text: str) -> Result:
    """Run a statement on a target, and fetch its rows if it has any."""
    fields = server.describe(text).fields
    if not fields:
        return Result(count=server.change(text))
    table = scratch_name(transactor.db.scratch)
    return Result(receive_result(server, transactor, text, fields, table))
