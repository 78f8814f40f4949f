"""How people and spreadsheets write headings, totals and missing values. RE2 and Python read the patterns alike."""

import re
from collections.abc import Sequence
from functools import lru_cache

TOTAL_LABEL = (
    r"(?i)\s*((grand|sub)[ -]?)?"
    r"(totals?|totale?s?|totaal|totalt|sum|summe|summa|suma|somme|gesamt(summe|ergebnis)?|total g[eé]n[eé]ral)\s*:?\s*"
)
"""The first cell of a row that adds up the others."""

NO_VALUE = (
    r"(?i)\s*(n/?a|n\.a\.?|nan|null|nil|none|\\N|<na>|\(null\)|\(blank\)|missing|unknown|tbd|[-–—?.]+"
    r"|#(n/a|div/0!|value!|ref!|name\?|num!|null!)|)\s*"
)
"""A cell that stands for a missing value."""

FORMATTED_NUMBER = r"\s*[(\-−]?[$€£¥]? ?[-−]?\d+([,.'\xa0]\d{3})*([.,]\d+)? ?[$€£%]?[)\-]?\s*"
"""A number as a spreadsheet may show it, with grouped digits, a decimal comma, a currency or an accountant's sign."""


@lru_cache(maxsize=4096)
def heading_key(name: str) -> str:
    """Normalize a heading, so that `Order ID` and `order_id` are the same."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def is_row_of_totals(sums: Sequence[bool], *, has_blanks: bool, has_text: bool, rows_above: int) -> bool | None:
    """Return whether a last row with a total's label is not data, or None if it could be either.

    `sums` says for each of its numbers whether it adds up its column. One may do so by chance, as an id of 3 after 1
    and 2 does. `has_text` says that it has a value besides the label and the numbers.
    """
    if not any(sums):
        return None if has_blanks else False
    return True if all(sums) and (has_blanks or (rows_above > 1 and not has_text)) else None
