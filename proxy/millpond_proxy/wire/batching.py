"""Spotting a pipelined batch of one INSERT, and answering each of its messages as if it had run alone."""

from millpond_dialect.errors import SqlError
from millpond_engine.codecs.rows import Column
from millpond_proxy.batch.form import Form, batch_form
from millpond_proxy.batch.inserting import Inserted, Inserter
from millpond_proxy.session.client import Client
from millpond_proxy.session.portals import Prepared
from millpond_proxy.wire import replies
from millpond_proxy.wire.channel import Channel
from millpond_proxy.wire.frontend import Bind
from millpond_proxy.wire.lookahead import Kind, Run

_MIN_ROWS = 8
_INSERTED = replies.command_complete("INSERT 0 1")


class Batcher:
    """`declined` counts the coming Binds that were found to be no batch."""

    def __init__(self, channel: Channel, client: Client) -> None:
        self._channel, self._client = channel, client
        self._inserter = Inserter(client)
        self.declined = 0

    def take(self, prepared: Prepared, bind: Bind) -> bool:
        """Given a Bind, runs the batch that it starts. Returns False, with nothing consumed, if it starts none."""
        if self.declined:
            self.declined -= 1
            return False
        request = prepared.request
        form = batch_form(request) if request.statement.command == "INSERT" and bind.values else None
        if form is None or len(bind.values) != len(self._client.parameters(prepared)):
            return False
        run = Run(self._channel, self._client.prepared, prepared, len(bind.values))
        run.gather()
        if len(run.kind_of_row) >= _MIN_ROWS and self._insert(form, run):
            return True
        self.declined = max(len(run.kind_of_row) - 1, 0)
        return False

    def _insert(self, form: Form, run: Run) -> bool:
        client, formats = self._client, run.kinds[0].result_formats
        try:
            rows = run.rows()
            columns = client.columns(rows.prepared) if form.returning else None
        except SqlError:
            return False
        if columns and not all(_returns_alike(kind, columns, formats) for kind in run.kinds):
            return False
        with client.running(rows.prepared.request):
            client.transactions.open()
            client.portals.close("")
            inserted = self._inserter.insert(form, rows, columns, formats)
            if inserted is None:
                return False
            self._answer(run, inserted, replies.row_description(columns, formats))
            self._consume(run, inserted, columns)
            if inserted.error:
                raise inserted.error
        return True

    def _answer(self, run: Run, inserted: Inserted, description: bytes) -> None:
        openings = [
            replies.PARSE_COMPLETE * kind.is_parsed + replies.BIND_COMPLETE + description * kind.is_described
            for kind in run.kinds
        ]
        answers = [b""] * 3 * inserted.count
        answers[0::3] = map(openings.__getitem__, run.kind_of_row[: inserted.count])
        if inserted.returned:
            answers[1::3] = replies.split(b"".join(inserted.returned))
        answers[2::3] = [_INSERTED] * inserted.count
        if inserted.error:
            answers.append(openings[run.kind_of_row[inserted.count]])
        self._channel.write(b"".join(answers))

    def _consume(self, run: Run, inserted: Inserted, columns: list[Column] | None) -> None:
        """The messages after an error are dropped without effect, as all are until Sync."""
        self._channel.taken = run.end
        for kind in run.kinds[: max(run.kind_of_row[: inserted.count + 1]) + 1]:
            if kind.is_parsed:
                self._client.prepared[""] = kind.binding.prepared
            if kind.is_described:
                kind.binding.prepared.promised = columns


def _returns_alike(kind: Kind, columns: list[Column], formats: tuple[int, ...]) -> bool:
    is_as_promised = kind.is_described or kind.binding.prepared.promised in (None, columns)
    are_formats_valid = kind.result_formats == formats and len(formats) in (0, 1, len(columns))
    return is_as_promised and are_formats_valid and not kind.has_limit
