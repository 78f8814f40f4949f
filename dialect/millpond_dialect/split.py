"""One message into its statements."""

from millpond_dialect.outline import outline

_SURELY_CODE = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ(")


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
    start, has_code = 0, False
    for token in outline(text).tokens:
        if token.key != ";":
            has_code = True
            continue
        if has_code:
            spans.append((start, token.start))
        start, has_code = token.end, False
    return [*spans, (start, len(text))] if has_code else spans
