"""Spotting a pipelined batch of one INSERT, and answering each of its messages as if it had run alone."""

from contextlib import suppress
from typing import NamedTuple

from buenavista.postgres import ClientCommand

from millpond_dialect.errors import SqlError
from millpond_proxy.session.batch import BatchError, batch_form, insert_batch
from millpond_proxy.session.batch_rows import Row
from millpond_proxy.session.client import Client
from millpond_proxy.session.portals import Prepared
from millpond_proxy.wire import frontend, replies
from millpond_proxy.wire.channel import Channel, Message
from millpond_proxy.wire.frontend import Bind, Parse

_MIN_ROWS = 8
_MAX_ROWS = 2048
_MAX_BYTES = 16 << 20
_DESCRIBE_UNNAMED = (ClientCommand.DESCRIBE, b"P\0")
_PARSED_AND_BOUND = replies.PARSE_COMPLETE + replies.BIND_COMPLETE
_INSERTED = replies.command_complete("INSERT 0 1")


class _Execution(NamedTuple):
    """One row, the messages that carried it, and their replies short of the command tag."""

    row: Row
    messages: list[Message]
    replies: bytes


class Batcher:
    """`declined` counts the coming Binds that were found to be no batch."""

    def __init__(self, channel: Channel, client: Client) -> None:
        self._channel, self._client = channel, client
        self._unnamed: Prepared | None = None
        self._last_bind: Bind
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
        self._last_bind = bind
        executions = self._gather(Row(prepared, bind.formats, bind.values))
        if len(executions) >= _MIN_ROWS and self._insert(executions):
            return True
        self._channel.unread([message for execution in executions for message in execution.messages])
        self.declined = max(len(executions) - 1, 0)
        return False

    def _gather(self, first: Row) -> list[_Execution]:
        executions: list[_Execution] = []
        messages: list[Message] = []
        row: Row | None = first
        self._unnamed, size = self._client.prepared.get(""), 0
        while row is not None and (execution := self._read_execute(row, messages)):
            executions.append(execution)
            repeats = self._read_repeats(execution, _MAX_ROWS - len(executions))
            executions += repeats
            size += sum(len(each.messages[0][1]) for each in repeats)
            messages = []
            if len(executions) == _MAX_ROWS or size > _MAX_BYTES:
                break
            row = self._read_row(row, messages)
            size += len(messages[-1][1])
        self._channel.unread(messages)
        return executions

    def _read_repeats(self, last: _Execution, most: int) -> list[_Execution]:
        """A short cut for the rows that differ from the last in nothing but their values."""
        followers = [each for each in last.messages if each[0] not in (ClientCommand.PARSE, ClientCommand.BIND)]
        prepared, formats, answer = (
            last.row.prepared,
            last.row.formats,
            last.replies.removeprefix(replies.PARSE_COMPLETE),
        )
        groups = [
            [(ClientCommand.BIND, body), *followers]
            for body in self._channel.read_repeats(ClientCommand.BIND, followers, most)
        ]
        repeats = []
        with suppress(SqlError):
            for messages in groups:
                if not (values := frontend.read_values_like(self._last_bind, messages[0][1])):
                    break
                repeats.append(_Execution(Row(prepared, formats, values), messages, answer))
        self._channel.unread([message for messages in groups[len(repeats) :] for message in messages])
        return repeats

    def _read_row(self, previous: Row, messages: list[Message]) -> Row | None:
        code, body = message = self._channel.read()
        messages.append(message)
        try:
            if code == ClientCommand.BIND and (values := frontend.read_values_like(self._last_bind, body)):
                return Row(previous.prepared, previous.formats, values)
            if code == ClientCommand.PARSE and self._parses_again(previous, frontend.read_parse(body)):
                code, body = message = self._channel.read()
                messages.append(message)
            if code != ClientCommand.BIND:
                return None
            self._last_bind = frontend.read_bind(body)
        except SqlError:
            return None
        return None if self._last_bind.statement and len(messages) > 1 else self._same_insert(previous, self._last_bind)

    def _parses_again(self, previous: Row, parse: Parse) -> bool:
        """Some drivers parse the unnamed statement again for every row."""
        request = previous.prepared.request
        if is_same := not parse.name and parse.text == request.text:
            self._unnamed = Prepared(request, parse.types)
        return is_same

    def _same_insert(self, previous: Row, bind: Bind) -> Row | None:
        prepared = self._client.prepared.get(bind.statement) if bind.statement else self._unnamed
        if bind.portal or prepared is None or prepared.request.text != previous.prepared.request.text:
            return None
        fits = len(prepared.declared) <= len(bind.values) == len(previous.values)
        return Row(prepared, bind.formats, bind.values) if fits else None

    def _read_execute(self, row: Row, messages: list[Message]) -> _Execution | None:
        answer = _PARSED_AND_BOUND if len(messages) == 2 else replies.BIND_COMPLETE
        messages.append(self._channel.read())
        if messages[-1] == _DESCRIBE_UNNAMED:
            answer += replies.NO_DATA
            messages.append(self._channel.read())
        code, body = messages[-1]
        is_execute = code == ClientCommand.EXECUTE and len(body) == 5 and body[0] == 0
        return _Execution(row, messages, answer) if is_execute else None

    def _insert(self, executions: list[_Execution]) -> bool:
        client, rows = self._client, [execution.row for execution in executions]
        with client.running(rows[0].prepared.request):
            client.transactions.open()
            client.portals.close("")
            try:
                if not insert_batch(client, rows):
                    return False
            except BatchError as failure:
                self._answer(executions[: failure.done])
                self._channel.write(executions[failure.done].replies)
                raise failure.error from None
        self._answer(executions)
        return True

    def _answer(self, executions: list[_Execution]) -> None:
        self._channel.write(b"".join(execution.replies + _INSERTED for execution in executions))
        if parsed := [each.row.prepared for each in executions if each.replies.startswith(_PARSED_AND_BOUND)]:
            self._client.prepared[""] = parsed[-1]
