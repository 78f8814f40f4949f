"""Running an INSERT into a target's table when its rows are computed locally."""

from __future__ import annotations

from dataclasses import dataclass, replace

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.dml.nodes import Insert
from millpond_dialect.dml.reader import read_dml
from millpond_dialect.dml.references import references
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import apply_edits
from millpond_dialect.lexing.tokens import dotted, tokenize
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.capture.restating import values_asked
from millpond_engine.commands.remote.parameters import renumbered, with_values
from millpond_engine.commands.remote.remote import describe_on, run_on
from millpond_engine.duck import seam
from millpond_engine.duck.results import PendingQuery, Result, Values
from millpond_engine.model.publish_options import RemoteName
from millpond_engine.remote.fit import Field, as_field, takes
from millpond_engine.remote.postgres.copying import send_rows
from millpond_engine.remote.postgres.server import Server
from millpond_engine.remote.postgres.tables import definitions, names, require_distinct_names, require_table
from millpond_engine.remote.references import remote_table, target_names, without_target
from millpond_engine.store.transactor import Transactor

_ROWS = "pg_temp.millpond_inserted"


@dataclass(frozen=True)
class RemoteInsert:
    """An INSERT whose source runs here. The target is sent the rows, and runs ON CONFLICT and RETURNING itself."""

    name: RemoteName
    clauses: Insert

    @classmethod
    def of(cls, statement: Statement) -> RemoteInsert:
        """Read an INSERT into a target's table. Raise a syntax error for a form that PostgreSQL lacks."""
        cursor = Cursor(statement.text, statement.lexed.outline.tokens)
        clauses = statement.dml or read_dml(cursor)
        assert isinstance(clauses, Insert)
        cursor.index = clauses.ctes.stop
        cursor.expect("insert", "into")
        name = dotted(cursor.tokens, cursor.index)
        cursor.object_name()
        return cls(RemoteName.of(*name), clauses)

    @property
    def query(self) -> str:
        ctes, source = self.clauses.ctes.text, self.clauses.source.text
        return f"{ctes} FROM ({source})" if ctes else source

    @property
    def tail(self) -> str:
        """The ON CONFLICT and RETURNING clauses."""
        return self.clauses.tail.text

    @property
    def _aliased(self) -> str:
        target = self.clauses.target
        return f"{self.name.sql} {f'AS {target.span.tokens[-1].text}' if target.alias else ''}"

    def send(self, server: Server, transactor: Transactor, rows: PendingQuery, values: Values) -> Result:
        """Copy the rows into the table, by way of a temporary one if the target must convert them or run the tail."""
        signature = seam.bind(transactor.db.connection, rows.sql, values=rows.values)
        given = [as_field(name, type_) for name, type_ in zip(signature.names, signature.types, strict=True)]
        table = require_table(server, self.name)
        require_distinct_names(str(self.name), table.fields)
        fields = self._fields(table.fields, given)
        overriding = f"OVERRIDING {self.clauses.overriding} VALUE" if self.clauses.overriding else ""
        is_plain = not (self.tail or overriding or any(field.is_always_identity for field in fields))
        if is_plain and table.copies_as_it_inserts and all(map(_is_sent_as, fields, given)):
            return Result(count=send_rows(server, rows, self.name.sql, fields, transactor=transactor))
        pairs = zip(given, fields, strict=True)
        staged = [
            replace(own if each.type in ("text", "text[]") or _is_sent_as(own, each) else each, name=own.name)
            for each, own in pairs
        ]
        server.run(f"DROP TABLE IF EXISTS {_ROWS}; CREATE TEMP TABLE {_ROWS} ({definitions(staged)}) ON COMMIT DROP")
        send_rows(server, rows, _ROWS, staged, transactor=transactor)
        tail = with_values(transactor, self._tail_there(), values_asked(values, self.tail))
        insert = f"INSERT INTO {self._aliased} ({names(fields)}) {overriding} TABLE {_ROWS} {tail}"
        return run_on(server, transactor, insert)

    def query_values(self, values: Values) -> Values:
        """Return the parameter values for the query alone, without those that only the tail uses."""
        return values_asked(values, self.query) if "$" in self.tail else values

    def describe_tail(self, server: Server, transactor: Transactor) -> seam.Signature:
        tail, numbers = renumbered(self._tail_there())
        signature = describe_on(server, transactor, f"INSERT INTO {self._aliased} DEFAULT VALUES {tail}")
        return signature._replace(parameters=[(numbers[int(n) - 1], type_) for n, type_ in signature.parameters])

    def _tail_there(self) -> str:
        """Return the tail as the target must see it. Refuse local tables, whose names would mean other tables there."""
        tokens, target = tokenize(self.tail), self.name.target
        if others := [each for each in references(tokens) if each.names and not remote_table(each.names, [target])]:
            raise SqlError(
                State.FEATURE_NOT_SUPPORTED,
                f"ON CONFLICT and RETURNING run on target '{target}', and cannot read {'.'.join(others[0].parts)}",
                hint="Put the value into the inserted rows, and read it from excluded.",
            )
        return apply_edits(self.tail, without_target(target_names(tokens, [target])))

    def _fields(self, fields: list[Field], given: list[Field]) -> list[Field]:
        by_name = {fold(field.name): field for field in fields}
        wanted = [each.name for each in given] if self.clauses.by_name else self.clauses.columns
        if missing := [name for name in wanted if fold(name) not in by_name]:
            raise SqlError(State.UNDEFINED_COLUMN, f"Table {self.name} has no column {quote_name(missing[0])}")
        chosen = [by_name[fold(name)] for name in wanted] or fields[: len(given)]
        if len(chosen) != len(given):
            counts = f"{len(given)} values for {len(chosen)} columns"
            raise SqlError(State.SYNTAX_ERROR, f"INSERT INTO {self.name} has {counts}")
        return chosen


def _is_sent_as(field: Field, given: Field) -> bool:
    """Tell whether COPY stores what an INSERT would. In a text column, COPY spells a boolean `t` and INSERT `true`."""
    return takes(field, given) and not ("bool" in given.type_name and "bool" not in field.type_name)
