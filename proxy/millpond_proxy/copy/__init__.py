"""COPY FROM STDIN and COPY TO STDOUT, without the socket."""

from millpond_proxy.copy.load import CopyIn
from millpond_proxy.copy.syntax import parse_copy
from millpond_proxy.copy.unload import CopyOut

__all__ = ["CopyIn", "CopyOut", "parse_copy"]
