"""Runs the `millpond` command in a fork of a process that has imported it, which saves a second for each start."""

import multiprocessing
import os
import subprocess
from contextlib import suppress

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["__main__", "millpond_proxy.cli", "millpond_proxy.serving.service", "pandas"])


class ForkedProcess:
    """The part of `subprocess.Popen` that the tests use. Standard error is appended to the file `log`."""

    def __init__(self, arguments, folder, log):
        reading, writing = _context.Pipe(duplex=False)
        with reading, writing:
            self._process = _context.Process(target=_run, args=(arguments, folder, dict(os.environ), writing, log))
            self._process.start()
            self.stdout = os.fdopen(os.dup(reading.fileno()))
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("millpond", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):  # It may have been reaped, and its status be on the way.
                os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


def _run(arguments, folder, environment, output, log):
    from millpond_proxy.cli import main

    os.dup2(output.fileno(), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    main(arguments, prog_name="millpond")
