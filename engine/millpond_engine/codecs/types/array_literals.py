"""PostgreSQL's text for arrays: `{1,NULL,"a b"}` and `{{1,2},{3,4}}`."""

import re
from typing import Any

from millpond_dialect.array_text import parse_array
from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.base import BLANKS, shown

#: An element that holds any of these is quoted.
SPECIAL = b'{},"\\' + BLANKS.encode()

_NEEDS_QUOTES = re.compile(b"[%b]|\\A(?:null)?\\Z" % re.escape(SPECIAL), re.IGNORECASE)
_BOUNDS = re.compile(r"\A\s*(?:\[\s*-?\d+\s*(?::\s*-?\d+\s*)?\]\s*)+=")


def write_array(elements: list[bytes | None]) -> bytes:
    return b"{%b}" % b",".join([b"NULL" if element is None else _quoted(element) for element in elements])


def _quoted(element: bytes) -> bytes:
    if not _NEEDS_QUOTES.search(element):
        return element
    return b'"%b"' % element.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def read_array(text: str) -> list[Any]:
    """Nested lists of strings and None. Lower bounds are dropped: every list starts at 1."""
    items = parse_array(_BOUNDS.sub("", text))
    if items is None:
        raise malformed(text)
    return items


def malformed(text: str, detail: str | None = None) -> SqlError:
    return SqlError(State.INVALID_TEXT_REPRESENTATION, f"malformed array literal: {shown(text)}", detail=detail)
