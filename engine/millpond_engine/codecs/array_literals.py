"""PostgreSQL's text for arrays: `{1,NULL,"a b"}` and `{{1,2},{3,4}}`."""

import re
from typing import Any

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.base import BLANKS, shown

#: An element that holds any of these is quoted.
SPECIAL = b'{},"\\' + BLANKS.encode()

_NEEDS_QUOTES = re.compile(b"[%b]|\\A(?:null)?\\Z" % re.escape(SPECIAL), re.IGNORECASE)
_BOUNDS = re.compile(r"\s*(?:\[\s*-?\d+\s*(?::\s*-?\d+\s*)?\]\s*)+=")
_TOKEN = re.compile(
    r'\s*(?:(?P<mark>[{},])|"(?P<quoted>(?:[^"\\]|\\.)*)"|(?P<bare>(?:\s*(?:[^{},"\\\s]|\\.))+))', re.DOTALL | re.ASCII
)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
# What may come straight before each token; "x" stands for an element.
_FOLLOWS = {"{": "{,", "}": "{}x", ",": "}x", "x": "{,"}


def write_array(elements: list[bytes | None]) -> bytes:
    return b"{%b}" % b",".join([b"NULL" if element is None else _quoted(element) for element in elements])


def _quoted(element: bytes) -> bytes:
    if not _NEEDS_QUOTES.search(element):
        return element
    return b'"%b"' % element.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def read_array(text: str) -> list[Any]:
    """Nested lists of strings and None. Lower bounds are dropped: every list starts at 1."""
    position = bounds.end() if (bounds := _BOUNDS.match(text)) else 0
    open_lists: list[list[Any]] = [[]]
    previous = "{"
    while token := _TOKEN.match(text, position):
        position, kind = token.end(), token["mark"] or "x"
        if previous not in _FOLLOWS[kind] or (len(open_lists) == 1 and kind != "{"):
            break
        previous = kind
        if kind == "{":
            open_lists.append([])
        elif kind == "x":
            open_lists[-1].append(_element(token))
        elif kind == "}":
            closed = open_lists.pop()
            open_lists[-1].append(closed)
            if len(open_lists) == 1 and not text[position:].strip(BLANKS):
                return closed
    raise malformed(text)


def _element(token: re.Match[str]) -> str | None:
    if token["bare"] and token["bare"].upper() == "NULL":
        return None
    return _ESCAPED.sub(r"\1", token["bare"] or token["quoted"])


def malformed(text: str, detail: str | None = None) -> SqlError:
    return SqlError(State.INVALID_TEXT_REPRESENTATION, f"malformed array literal: {shown(text)}", detail=detail)
