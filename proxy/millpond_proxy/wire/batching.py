"""Spotting a pipelined batch of one INSERT, and answering each of its messages as if it had run alone."""

from typing import NamedTuple

import numpy as np
from buenavista.postgres import ClientCommand

from millpond_dialect.errors import SqlError
from millpond_proxy.session.batch import BatchError, batch_form, insert_batch
from millpond_proxy.session.batch_rows import Binding, Rows
from millpond_proxy.session.client import Client
from millpond_proxy.session.portals import Prepared
from millpond_proxy.wire import frontend, replies
from millpond_proxy.wire.channel import Channel
from millpond_proxy.wire.frontend import Bind

_MIN_ROWS = 8
_MAX_ROWS = 2048
_MAX_BYTES = 16 << 20
_HEADER_BYTES = 5
_DESCRIBE_UNNAMED = (ClientCommand.DESCRIBE, b"P\0")
_INSERTED = replies.command_complete("INSERT 0 1")


class _Layout(NamedTuple):
    """What surrounds a row: `opening`, the Bind's length, `head_size` bytes up to its values, and then `closing`.

    `opening` is any Parse and the Bind's code. `closing` is the Bind's last `tail_size` bytes, any Describe and
    the Execute.
    """

    opening: bytes
    head_size: int
    tail_size: int
    closing: bytes


class _Run:
    """Executions of one statement, found by looking ahead of the Bind that was read last. Nothing is consumed.

    The rows that are bound and answered alike are of one kind, which is an index into `bindings` and `answers`.
    """

    def __init__(self, channel: Channel, client: Client, prepared: Prepared, width: int) -> None:
        self._channel, self._named = channel, client.prepared
        self._request, self._width = prepared.request, width
        self._layout: _Layout | None = None
        self._kind_by_head: dict[bytes, int] = {}
        self._starts: list[int] = []
        self._stops: list[int] = []
        self._unnamed = client.prepared.get("")
        self.bindings: list[Binding] = []
        self.answers: list[bytes] = []
        self.kinds: list[int] = []
        self.end = 0

    def gather(self) -> None:
        while len(self.kinds) < _MAX_ROWS and self.end < _MAX_BYTES and self._learn_next():
            self._take_known()

    def rows(self) -> Rows:
        data = bytes(self._channel.received[: self.end])
        columns = frontend.read_value_columns(data, np.array(self._starts), np.array(self._stops), self._width)
        return Rows(self.bindings, np.array(self.kinds), columns)

    def _take_known(self) -> None:
        """Takes the rows that have arrived and are of a known kind. Every row passes through this loop."""
        assert self._layout is not None
        opening, head_size, tail_size, closing = self._layout
        data, longest, kind_of = self._channel.received, self._channel.max_message_bytes + 4, self._kind_by_head.get
        at, to_length, past_stop = self.end, len(opening), len(closing)
        for _ in range(_MAX_ROWS - len(self.kinds)):
            length_at = at + to_length
            length = int.from_bytes(data[length_at : length_at + 4])
            start, stop = length_at + 4 + head_size, length_at + length - tail_size
            if length > longest or not (data.startswith(closing, stop) and data.startswith(opening, at)):
                break
            if (kind := kind_of(bytes(data[length_at + 4 : start]))) is None or stop < start:
                break
            self.kinds.append(kind)
            self._starts.append(start)
            self._stops.append(stop)
            at = stop + past_stop
        self.end = at

    def _learn_next(self) -> bool:
        """Waits for the next messages, and makes their kind known if they run the same statement."""
        channel, unnamed, bind_at, answer = self._channel, self._unnamed, self.end, replies.BIND_COMPLETE
        (code, body), end = channel.message_at(bind_at)
        if is_parsed := code == ClientCommand.PARSE:  # some drivers parse the unnamed statement again for every row
            if (unnamed := self._parsed_again(body)) is None:
                return False
            bind_at, answer = end, replies.PARSE_COMPLETE + answer
            (code, body), end = channel.message_at(bind_at)
        bind = _readable_bind(body) if code == ClientCommand.BIND else None
        if bind is None or (is_parsed and bind.statement):
            return False
        prepared = self._named.get(bind.statement) if bind.statement else unnamed
        if prepared is None or not self._fits(prepared, bind):
            return False
        following, end = channel.message_at(end)
        if following == _DESCRIBE_UNNAMED:
            answer += replies.NO_DATA
            following, end = channel.message_at(end)
        if following[0] != ClientCommand.EXECUTE or following[1][:-4] != b"\0":
            return False
        opening = channel.received[self.end : bind_at + 1]
        closing = channel.received[bind_at + _HEADER_BYTES + bind.stop : end]
        layout = _Layout(bytes(opening), bind.start, len(body) - bind.stop, bytes(closing))
        self._know(layout, body[: bind.start], Binding(prepared, bind.formats), answer)
        self._unnamed = unnamed
        return True

    def _know(self, layout: _Layout, head: bytes, binding: Binding, answer: bytes) -> None:
        if layout != self._layout:
            self._layout, self._kind_by_head = layout, {}
        if head not in self._kind_by_head:
            self._kind_by_head[head] = len(self.bindings)
            self.bindings.append(binding)
            self.answers.append(answer)

    def _parsed_again(self, body: bytes) -> Prepared | None:
        try:
            name, text, types = frontend.read_parse(body)
        except SqlError:
            return None
        return Prepared(self._request, types) if not name and text == self._request.text else None

    def _fits(self, prepared: Prepared, bind: Bind) -> bool:
        is_same = not bind.portal and prepared.request.text == self._request.text
        return is_same and len(prepared.declared) <= len(bind.values) == self._width


def _readable_bind(body: bytes) -> Bind | None:
    """One that is not gets its error when its turn comes."""
    try:
        return frontend.read_bind(body)
    except SqlError:
        return None


class Batcher:
    """`declined` counts the coming Binds that were found to be no batch."""

    def __init__(self, channel: Channel, client: Client) -> None:
        self._channel, self._client = channel, client
        self.declined = 0

    def take(self, prepared: Prepared, bind: Bind) -> bool:
        """Given a Bind, runs the batch that it starts. Returns False, with nothing consumed, if it starts none."""
        if self.declined:
            self.declined -= 1
            return False
        request = prepared.request
        if bind.portal or not bind.values or request.statement.command != "INSERT" or not batch_form(request):
            return False
        if len(bind.values) != len(self._client.parameters(prepared)):
            return False
        run = _Run(self._channel, self._client, prepared, len(bind.values))
        run.gather()
        if len(run.kinds) >= _MIN_ROWS and self._insert(run):
            return True
        self.declined = max(len(run.kinds) - 1, 0)
        return False

    def _insert(self, run: _Run) -> bool:
        client, channel = self._client, self._channel
        try:
            rows = run.rows()
        except SqlError:
            return False
        with client.running(rows.prepared.request):
            client.transactions.open()
            client.portals.close("")
            try:
                if not insert_batch(client, rows):
                    return False
            except BatchError as failure:
                self._answer(run, failure.done)
                channel.write(run.answers[run.kinds[failure.done]])
                raise failure.error from None
        self._answer(run, len(run.kinds))
        return True

    def _answer(self, run: _Run, count: int) -> None:
        """For the first `count` rows. The rest are dropped, as everything is between an error and Sync."""
        kinds, completed = run.kinds[:count], [answer + _INSERTED for answer in run.answers]
        self._channel.write(b"".join(map(completed.__getitem__, kinds)))
        self._channel.taken = run.end
        if parsed := [kind for kind in set(kinds) if run.answers[kind].startswith(replies.PARSE_COMPLETE)]:
            self._client.prepared[""] = run.bindings[max(parsed)].prepared
