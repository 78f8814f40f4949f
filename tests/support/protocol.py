"""The wire protocol by hand, for what drivers hide or never send."""

import select
import socket
import struct

VERSION_3_0 = 3 << 16
CANCEL_REQUEST, SSL_REQUEST, GSSENC_REQUEST = 80877102, 80877103, 80877104


def text(value):
    return (value if isinstance(value, bytes) else value.encode()) + b"\0"


def message(code, body=b""):
    return code + struct.pack("!i", len(body) + 4) + body


def packet(code, body=b""):
    return message(b"", struct.pack("!i", code) + body)


def startup(version=VERSION_3_0, **parameters):
    return packet(version, b"".join(text(name) + text(value) for name, value in parameters.items()) + b"\0")


def _array(code, items):
    return struct.pack(f"!H{len(items)}{code}", len(items), *items)


def query(sql):
    return message(b"Q", text(sql))


def parse(sql, name="", types=()):
    return message(b"P", text(name) + text(sql) + _array("I", types))


def bind(*values, statement="", portal="", formats=(), results=()):
    cells = [value if value is None or isinstance(value, bytes) else str(value).encode() for value in values]
    data = b"".join(struct.pack("!i", -1) if cell is None else struct.pack("!i", len(cell)) + cell for cell in cells)
    counted = struct.pack("!H", len(cells)) + data
    return message(b"B", text(portal) + text(statement) + _array("h", formats) + counted + _array("h", results))


def describe(kind="P", name=""):
    return message(b"D", text(kind + name))


def execute(portal="", limit=0):
    return message(b"E", text(portal) + struct.pack("!i", limit))


def close(kind, name=""):
    return message(b"C", text(kind + name))


def run(sql, *values):
    return parse(sql) + bind(*values) + execute()


SYNC, FLUSH, TERMINATE = message(b"S"), message(b"H"), message(b"X")


def fields(body):
    """Of an error or a notice."""
    return {field[:1].decode(): field[1:].decode() for field in body.split(b"\0") if field}


def _row(body):
    values, at = [], 2
    while at < len(body):
        (size,) = struct.unpack_from("!i", body, at)
        values.append(None if size < 0 else body[at + 4 : at + 4 + size].decode("latin-1"))
        at += 4 + max(size, 0)
    return values


def _columns(body):
    columns, at = [], 2
    while at < len(body):
        end = body.index(0, at)
        _, _, oid, _, _, format_code = struct.unpack_from("!IhIhih", body, end + 1)
        columns.append(f"{body[at:end].decode()}:{oid}" + ":binary" * format_code)
        at = end + 19
    return columns


_SUMMARIES = {
    b"E": lambda body: [fields(body)["V"], fields(body)["C"]],
    b"N": lambda body: [fields(body)["V"], fields(body)["C"]],
    b"C": lambda body: [body[:-1].decode()],
    b"Z": lambda body: [body.decode()],
    b"S": lambda body: body[:-1].decode().split("\0"),
    b"t": lambda body: struct.unpack(f"!{len(body) // 4}I", body[2:]),
    b"D": _row,
    b"T": _columns,
}


def summary(code, body):
    """A message as one line, without what differs from server to server, such as the wording of errors."""
    return " ".join([code.decode(), *map(str, _SUMMARIES.get(code, lambda body: [])(body))])


class Wire:
    """A socket to an Endpoint. `Wire.logged_in` also starts a session."""

    def __init__(self, endpoint, timeout=60):
        self.endpoint = endpoint
        self.socket = socket.create_connection((endpoint.host, endpoint.port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.input = self.socket.makefile("rb")

    @classmethod
    def logged_in(cls, endpoint, **parameters):
        wire = cls(endpoint)
        wire.send(startup(user=endpoint.user, database=endpoint.dbname, **parameters))
        wire.key = dict(wire.read_until())[b"K"]
        wire.pid = int.from_bytes(wire.key[:4])
        return wire

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.input.close()
        self.socket.close()

    def send(self, *data):
        self.socket.sendall(b"".join(data))

    def read(self):
        """The next message's code and body, or None when the server has hung up."""
        try:
            header = self.input.read(5)
            return (header[:1], self.input.read(int.from_bytes(header[1:]) - 4)) if len(header) == 5 else None
        except ConnectionResetError:
            return None

    def read_until(self, last=b"Z"):
        messages = []
        while received := self.read():
            messages.append(received)
            if received[0] == last:
                break
        return messages

    def ask(self, *data, until=b"Z"):
        """The summaries of the replies."""
        self.send(*data)
        return [summary(*received) for received in self.read_until(until)]

    def cancel(self, key=None):
        with Wire(self.endpoint) as other:
            other.send(packet(CANCEL_REQUEST, key or self.key))
            assert other.read() is None

    def cancel_until_answered(self):
        """A cancel request that comes before its statement has started is ignored."""
        while not select.select([self.socket], [], [], 0.05)[0]:
            self.cancel()
        return self.ask()
