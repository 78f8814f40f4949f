"""Listening sockets."""

import errno
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from buenavista.postgres import BuenaVistaServer

from millpond_proxy.config import Settings, config_error
from millpond_proxy.exposure import check_addresses
from millpond_proxy.wire.backend import Backend
from millpond_proxy.wire.handler import Handler

logger = logging.getLogger(__name__)

_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
_FREE_PORT_ATTEMPTS = 5


class Listener(BuenaVistaServer):  # type: ignore[misc]
    """Accepts on one address, and gives each connection a thread."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, family: socket.AddressFamily, address: tuple[Any, ...], backend: Backend) -> None:
        self.address_family = family
        super().__init__(address, backend)
        self.RequestHandlerClass = Handler

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
        super().server_bind()

    def verify_request(self, request: socket.socket, client_address: tuple[Any, ...]) -> bool:
        """The address that is listened on and the login decide who gets in."""
        return True

    def handle_error(self, request: socket.socket, client_address: tuple[Any, ...]) -> None:
        logger.exception("the connection from %s failed", client_address[0])

    @contextmanager
    def accepting(self) -> Iterator[None]:
        threading.Thread(target=self.serve_forever, args=(0.1,), name="listener", daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()


def bind_listeners(backend: Backend) -> list[Listener]:
    """A listener for each address of the host, all on one port."""
    settings = backend.settings
    addresses = _resolve(settings)
    check_addresses(settings, addresses)
    # A port that is free for IPv4 may be taken for IPv6.
    for _ in range(1 if settings.port else _FREE_PORT_ATTEMPTS):
        try:
            return _bind_all(addresses, settings.port, backend)
        except OSError as error:
            failure = error
    hint = "Stop the program that has the port, or choose another with --port."
    raise config_error(
        f"cannot listen on {settings.host}, port {settings.port}: {failure.strerror}",
        hint if failure.errno == errno.EADDRINUSE else None,
    )


def _resolve(settings: Settings) -> dict[str, socket.AddressFamily]:
    if settings.host == "localhost":  # many hosts files list only one of the two
        return {"127.0.0.1": socket.AF_INET, "::1": socket.AF_INET6}
    if settings.host == "*":
        return {"0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}
    try:
        found = socket.getaddrinfo(settings.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise config_error(f'cannot resolve the host "{settings.host}": {error}') from None
    return {str(address[0]): family for family, *_, address in found}


def _bind_all(addresses: dict[str, socket.AddressFamily], port: int, backend: Backend) -> list[Listener]:
    """Passes over an address that the machine lacks, such as IPv6 in a container, as long as another is left."""
    listeners: list[Listener] = []
    for address, family in addresses.items():
        try:
            listeners.append(Listener(family, (address, port), backend))
            port = listeners[0].server_address[1]
        except OSError as error:
            failure = error
            if error.errno not in _NO_SUCH_ADDRESS:
                for listener in listeners:
                    listener.server_close()
                raise
    if not listeners:
        raise failure
    return listeners
