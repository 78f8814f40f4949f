"""Outside programs, which a test skips without."""

import shutil
from pathlib import Path

import pytest

POSTGRES_BIN = Path("/usr/lib/postgresql/15/bin")


def require_program(name):
    """The program's path. Debian keeps PostgreSQL's programs off the PATH."""
    path = shutil.which(name, path=POSTGRES_BIN) or shutil.which(name)
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path
