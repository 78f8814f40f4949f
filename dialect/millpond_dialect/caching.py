"""Remembering what was worked out from a statement's text."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

T = TypeVar("T")

# The longest text, and how many of that size are kept: this bounds the bytes as well as the entries.
_TIERS = ((512, 4096), (8192, 512), (131072, 16))


def cached_by_size(function: Callable[[str], T]) -> Callable[[str], T]:
    caches = [(longest, lru_cache(entries)(function)) for longest, entries in _TIERS]

    @wraps(function)
    def cached(text: str) -> T:
        for longest, cache in caches:
            if len(text) <= longest:
                return cache(text)
        return function(text)

    return cached
