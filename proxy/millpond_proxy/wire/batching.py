"""Spotting a pipelined batch of one INSERT, and answering each of its messages as if it had run alone."""

from typing import NamedTuple

from buenavista.postgres import ClientCommand

from millpond_dialect.errors import SqlError
from millpond_proxy.session.batch import BatchError, Row, batch_form, can_batch, insert_batch
from millpond_proxy.session.client import Client
from millpond_proxy.session.portals import Prepared
from millpond_proxy.wire import frontend, replies
from millpond_proxy.wire.channel import Channel, Message
from millpond_proxy.wire.frontend import Bind

_MIN_ROWS = 8
_MAX_ROWS = 2048
_MAX_BYTES = 16 << 20
_DESCRIBE_UNNAMED = (ClientCommand.DESCRIBE, b"P\0")
_INSERTED = replies.command_complete("INSERT 0 1")


class _Execution(NamedTuple):
    """One row: its values, the messages that carried it, and their replies short of the command tag."""

    values: Row
    messages: list[Message]
    replies: bytes


class Batcher:
    def __init__(self, channel: Channel, client: Client) -> None:
        self._channel, self._client = channel, client
        self._unnamed_parse: Message | None = None
        self._declined = 0

    def note_parse(self, body: bytes) -> None:
        """Some drivers parse the unnamed statement again for every row."""
        if body.startswith(b"\0"):
            self._unnamed_parse = ClientCommand.PARSE, body

    def take(self, prepared: Prepared, bind: Bind) -> bool:
        """Given a Bind, runs the batch that it starts. Returns False, with nothing consumed, if it starts none."""
        if self._declined:
            self._declined -= 1
            return False
        if bind.portal or not bind.values or prepared.request.statement.command != "INSERT":
            return False
        if not batch_form(prepared.request) or len(bind.values) != len(self._client.parameters(prepared)):
            return False
        executions = self._gather(bind)
        if len(executions) >= _MIN_ROWS and self._insert(prepared, bind, executions):
            return True
        self._channel.unread([message for execution in executions for message in execution.messages])
        self._declined = max(len(executions) - 1, 0)
        return False

    def _gather(self, first: Bind) -> list[_Execution]:
        executions: list[_Execution] = []
        messages: list[Message] = []
        values: Row | None = first.values
        size = 0
        while values is not None and (execution := self._read_execute(values, messages)):
            executions.append(execution)
            size += len(messages[0][1])
            messages = []
            values = self._read_bind(first, messages) if len(executions) < _MAX_ROWS and size < _MAX_BYTES else None
        self._channel.unread(messages)
        return executions

    def _read_bind(self, first: Bind, messages: list[Message]) -> Row | None:
        messages.append(self._channel.read())
        if not first.statement and messages[0] == self._unnamed_parse:
            messages.append(self._channel.read())
        code, body = messages[-1]
        try:
            bind = frontend.read_bind(body) if code == ClientCommand.BIND else None
        except SqlError:
            return None
        return bind.values if bind and _continues(first, bind) else None

    def _read_execute(self, values: Row, messages: list[Message]) -> _Execution | None:
        answer = replies.PARSE_COMPLETE + replies.BIND_COMPLETE if len(messages) == 2 else replies.BIND_COMPLETE
        messages.append(self._channel.read())
        if messages[-1] == _DESCRIBE_UNNAMED:
            answer += replies.NO_DATA
            messages.append(self._channel.read())
        code, body = messages[-1]
        is_execute = code == ClientCommand.EXECUTE and len(body) == 5 and body[0] == 0
        return _Execution(values, messages, answer) if is_execute else None

    def _insert(self, prepared: Prepared, bind: Bind, executions: list[_Execution]) -> bool:
        client = self._client
        with client.running(prepared.request):
            client.transactions.open()
            client.portals.close("")
            try:
                rows = [execution.values for execution in executions]
                if not (can_batch(client, prepared) and insert_batch(client, prepared, bind.formats, rows)):
                    return False
            except BatchError as failure:
                self._answer(executions[: failure.done])
                self._channel.write(executions[failure.done].replies)
                raise failure.error from None
        self._answer(executions)
        return True

    def _answer(self, executions: list[_Execution]) -> None:
        self._channel.write(b"".join(execution.replies + _INSERTED for execution in executions))


def _continues(first: Bind, bind: Bind) -> bool:
    """Drivers give NULL any format, so only the formats of values count."""
    if bind[:2] != first[:2] or len(bind.values) != len(first.values):
        return False
    return bind.formats == first.formats or all(
        value is None or own == expected
        for value, own, expected in zip(bind.values, bind.formats, first.formats, strict=True)
    )
