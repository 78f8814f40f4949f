"""The SQL of `quote_ident`, which both the translation and the catalog use."""

from functools import cache

from millpond_dialect.quoting import quote_text
from millpond_engine.duck.parsing import evaluate

_KEYWORDS = "(SELECT list(keyword_name) FROM duckdb_keywords() WHERE keyword_category <> 'unreserved')"
_RESERVED_IN_POSTGRESQL = (
    "user current_user session_user current_role current_date current_time current_timestamp grant"
)


@cache
def quoted_identifier() -> str:
    """Return the expression that quotes the text `word` if it could not be a name without quotes."""
    keywords = quote_text(f" {' '.join(sorted(evaluate(_KEYWORDS)))} {_RESERVED_IN_POSTGRESQL} ")
    is_plain = f"main.regexp_full_match(word, '[a-z_][a-z0-9_]*') AND NOT contains({keywords}, ' ' || word || ' ')"
    return f"""if({is_plain}, word, '"' || replace(word, '"', '""') || '"')"""
