"""One database of a running server, and the clients that reach it."""

import os
import subprocess
from dataclasses import dataclass

import psycopg

from tests.support.programs import require_program


@dataclass(frozen=True)
class Endpoint:
    port: int
    dbname: str
    user: str = "tester"
    host: str = "127.0.0.1"

    def url(self, scheme="postgresql"):
        return f"{scheme}://{self.user}@{self.host}:{self.port}/{self.dbname}"

    def connect(self, autocommit=True, **options):
        """A psycopg connection; `options` are libpq's and psycopg's."""
        return psycopg.connect(self.url(), autocommit=autocommit, **options)

    def run_psql(self, *arguments, stdin=None, cwd=None, env=None):
        """psql as a finished process, whatever its exit status."""
        return subprocess.run(
            [require_program("psql"), "--no-psqlrc", "--no-password", self.url(), *arguments],
            input=stdin or "",
            capture_output=True,
            text=True,
            cwd=cwd,
            env={**os.environ, "PGCLIENTENCODING": "UTF8", "LC_ALL": "C.UTF-8", **(env or {})},
        )

    def psql(self, script, *arguments, **options):
        """What psql prints for a script that must succeed, unaligned and without headings."""
        done = self.run_psql(
            "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1", *arguments, stdin=script, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()
