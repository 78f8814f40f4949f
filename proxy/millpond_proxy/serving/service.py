"""A running server: its listeners and its engine, started and stopped in order."""

import gc
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

import pyarrow

from millpond_dialect.errors import SqlError
from millpond_engine.api import Engine
from millpond_proxy.accounts import Accounts
from millpond_proxy.config import Settings, config_error
from millpond_proxy.host.addresses import bind_sockets
from millpond_proxy.host.allocator import allow_an_arena_for_each_thread
from millpond_proxy.host.signals import ReloadRequest, StopRequest
from millpond_proxy.session.clients import Clients
from millpond_proxy.wire.backend import Backend
from millpond_proxy.wire.listener import Listener

logger = logging.getLogger(__name__)

_SIGNAL_CHECK_SECONDS = 0.1


class Service:
    """A context in which the server runs. It binds before it opens the database, so a taken port leaves no file."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._accounts = Accounts(settings.users)

    def __enter__(self) -> Self:
        self._stop, self._reload = StopRequest(), ReloadRequest()
        allow_an_arena_for_each_thread()
        with ExitStack() as stack:
            backend = Backend(self.settings, self._accounts)
            sockets = bind_sockets(self.settings, self.settings.port, "--port")
            listeners = [stack.enter_context(Listener(bound, backend)) for bound in sockets]
            self.port: int = listeners[0].server_address[1]
            self.web = None
            if self.settings.http_port is not None:
                from millpond_proxy.web.server import WebServer  # FastAPI is slow to load

                self.web = stack.enter_context(WebServer(self.settings, self._accounts, self.settings.http_port))
            self.clients = Clients(stack.enter_context(Engine(self.settings)), self.settings, self._accounts)
            pyarrow.array([])  # Arrow loads pandas, if installed, on first use; no client should wait for that
            gc.freeze()  # or each full collection would stall every client to walk the loaded modules
            stack.enter_context(backend.serving(self.clients))
            for listener in listeners:
                stack.enter_context(listener.accepting())
            if self.web:
                stack.enter_context(self.web.serving(self.clients.engine, self.port))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
        logger.info("stopped")

    def wait(self, read_settings: Callable[[], Settings]) -> None:
        """Block until SIGINT or SIGTERM arrives. On SIGHUP, take the users from `read_settings`."""
        while self._stop.received is None:
            if self._reload.take():
                try:
                    self._take_users(read_settings())
                except (SqlError, OSError) as error:
                    logger.error("the users were not reloaded: %s", error)
            time.sleep(_SIGNAL_CHECK_SECONDS)
        logger.info("stopping on %s", self._stop.received.name)

    def _take_users(self, settings: Settings) -> None:
        if self._accounts.users and not settings.users:
            raise config_error("the configuration has no users, which would let anybody in")
        self._accounts.users = settings.users
        self.clients.engine.set_users(self._accounts.roles)
        if others := [key for key, value in settings if key != "users" and value != getattr(self.settings, key)]:
            logger.warning("changes to these keys take effect at the next start: %s", ", ".join(others))
        logger.info("reloaded the users: there are %d", len(settings.users))
