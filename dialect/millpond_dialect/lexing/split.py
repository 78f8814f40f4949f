"""One message into its statements."""

from millpond_dialect.lexing.outline import outline

_SURELY_CODE = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ(")
# Tokens take some fifty times the room of their text, so a long script is read a piece at a time.
_WINDOW = 1 << 18


def split_statements(text: str) -> list[str]:
    """Each statement exactly as typed, with the blanks and comments around it but without its semicolon.

    Pieces that hold no token are left out. Only the lexer is asked, so statements need not be DuckDB's.
    """
    if ";" not in text and text.lstrip()[:1] in _SURELY_CODE:
        return [text]
    return [text[start:end] for start, end in statement_spans(text)]


def statement_spans(text: str) -> list[tuple[int, int]]:
    """Where each statement starts and ends, for placing an error within the whole message."""
    spans = []
    start, size = 0, _WINDOW
    while True:
        offset, has_code = start, False
        for token in outline(text[offset : offset + size]).tokens:
            if token.key != ";":
                has_code = True
                continue
            if has_code:
                spans.append((start, offset + token.start))
            start, has_code = offset + token.end, False
        if offset + size >= len(text):
            return [*spans, (start, len(text))] if has_code else spans
        size = _WINDOW if start > offset else size * 4
