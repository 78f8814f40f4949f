"""`millpond serve` as a process of its own."""

import itertools
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.endpoint import Endpoint
from tests.support.forking import ForkedProcess

MILLPOND = [sys.executable, "-m", "millpond_proxy"]


def run_millpond(*arguments, cwd=None, stdin=""):
    """A command that ends by itself, as a finished process."""
    command = [*MILLPOND, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, timeout=120)


class Server:
    """Runs in `folder`, where its database and `data` folder are. `config` is the text of its configuration file."""

    def __init__(self, folder, *arguments, config=None, program=MILLPOND):
        self.folder = Path(folder)
        self.program = program
        self.arguments = [str(argument) for argument in arguments]
        self.port = 0
        self.process = None
        self._databases = itertools.count(1)
        self.folder.mkdir(parents=True, exist_ok=True)
        if config is not None:
            (self.folder / "millpond.toml").write_text(config)
            self.arguments += ["--config", "millpond.toml"]

    def start(self):
        """Each start takes a free port, so `port` changes."""
        self.process = self._launch(["serve", "--port", "0", *self.arguments], self.folder / "server.log")
        ready = re.search(r"port (\d+)", self.process.stdout.readline())
        assert ready, f"the server did not start:\n{self.log}"
        self.port = int(ready[1])
        return self

    def _launch(self, arguments, log):
        with log.open("a") as errors:
            command = [*self.program, *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=errors, text=True)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def restart(self):
        self.stop()
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    @property
    def log(self):
        return (self.folder / "server.log").read_text()

    @property
    def data(self):
        """The folder that SQL may touch."""
        return self.folder / "data"

    @property
    def endpoint(self):
        """The served database."""
        return Endpoint(self.port, "millpond")

    def connect(self, **options):
        return self.endpoint.connect(**options)

    def psql(self, script, *arguments, **options):
        return self.endpoint.psql(script, *arguments, **options)

    @contextmanager
    def fresh_database(self):
        """The endpoint of an empty attached database, in memory."""
        name = f"test_{next(self._databases)}"
        with self.connect() as connection:
            connection.execute(f"ATTACH ':memory:' AS {name}")
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {name}.public")
            try:
                yield Endpoint(self.port, name)
            finally:
                connection.execute(f"DETACH DATABASE IF EXISTS {name}")


class ForkedServer(Server):
    """Starts quickly the first time. A restart is a new interpreter, whose hashes and module state differ."""

    def _launch(self, arguments, log):
        return super()._launch(arguments, log) if self.process else ForkedProcess(arguments, self.folder, log)
