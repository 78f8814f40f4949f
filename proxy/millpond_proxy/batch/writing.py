"""Writing a batch's rows together, and finding the one at fault when that fails."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_engine.api import BatchForm, Result, read_batch_form, translate
from millpond_engine.codecs.rows import Chunk, Column
from millpond_proxy.batch.rows import Rows
from millpond_proxy.session.client import Client
from millpond_proxy.session.request import Request

MAX_ROWS = 2048
"""The most rows in a batch: one of DuckDB's vectors, whose rows keep their order under any plan and setting."""

_Encode = Callable[[Result], list[Chunk]]


@dataclass
class Written:
    """What a batch did. `counts` has how many rows each execution before any `error` wrote; `returned`, their rows."""

    counts: list[int] = field(default_factory=list)
    returned: list[Chunk] = field(default_factory=list)
    error: SqlError | None = None


@lru_cache(64)
def batch_form(request: Request) -> BatchForm | None:
    """Return the form of the request's statement, or None if it cannot run as a batch."""
    return None if request.reads_catalog or request.locking else read_batch_form(request.statement)


class Writer:
    def __init__(self, client: Client) -> None:
        self._client, self._session = client, client.session

    def write(
        self, form: BatchForm, rows: Rows, columns: Sequence[Column] | None, formats: Sequence[int]
    ) -> Written | None:
        """Write the rows in the open transaction. Return None, having done nothing, if they must run one at a time.

        `columns` and `formats` are those of the rows that it returns.
        """
        translation = self._client.runner.translate(rows.prepared.request)
        if translation.statement.text != form.single.text:
            return None  # the form has a constant as it was typed, which DuckDB would misread
        if translation.check_values:
            return None  # each row's values must be checked
        inferred = [each.inferred for each in self._client.parameters(rows.prepared)]
        parameters = rows.in_common_types(inferred)
        groups = parameters and self._session.batches.groups(form, parameters)
        if not groups:
            return None
        encode, written = partial(self._encoded, columns, formats), Written()
        for group in groups:
            try:
                self._client.interruption.check()
                result, counts = self._client.transactions.journal.run(partial(self._session.batches.write, group))
                written.returned += encode(result)
                written.counts += counts
            except (SqlError, duckdb.Error) as exception:
                error = translate(exception)
                is_cancelled = error.state is State.QUERY_CANCELED
                found = None if is_cancelled else self._find_bad_row(form, rows, group.span, encode)
                rest = found or Written(error=_without_row(error, group.span))
                return Written(written.counts + rest.counts, written.returned + rest.returned, rest.error)
        return written

    def _encoded(self, columns: Sequence[Column] | None, formats: Sequence[int], result: Result) -> list[Chunk]:
        if result.rows is None:
            return []
        with closing(self._session.stream(result.rows, formats, columns)) as stream:
            return list(stream.read())

    def _find_bad_row(self, form: BatchForm, rows: Rows, group: slice, encode: _Encode) -> Written | None:
        """Find the row at fault by repeating the lost transaction and then the group's rows singly. Leave it failed."""
        client, session, writes = self._client, self._session, self._client.transactions.journal.writes
        if writes is None:
            return None
        session.abandon_unit()
        session.resume()
        written = None
        try:
            for write in writes:
                client.interruption.check()
                write()
            written = Written()
            for binding, values in rows.singly(group):
                client.interruption.check()
                result = session.execute(form.single, client.decode(*binding, values))
                written.returned += encode(result)
                written.counts.append(1 if result.count is None else result.count)
        except Exception as exception:
            return written and replace(written, error=translate(exception))
        finally:
            session.fail()
        return None


def _without_row(error: SqlError, group: slice) -> SqlError:
    error.position = None
    error.context = f"one of {group.stop - group.start} rows of a batch, which were written together"
    return error
