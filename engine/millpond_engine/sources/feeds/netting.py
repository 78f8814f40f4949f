"""Reducing a table's changes to their net effect: the rows to remove, and the rows to add.

INSERT (1, a), UPDATE 1 to (2, b), DELETE 3    becomes    remove 3, add (2, b)
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from millpond_engine.codecs.bulk.cells import Array, Numbers, numbers, present, take
from millpond_engine.codecs.pgoutput import DELETE, INSERT, Cells, RowChanges
from millpond_engine.sources.feeds.errors import OutOfStep


@dataclass(frozen=True)
class Net:
    """Columns of PostgreSQL's text. `removed` has the key columns, or every column if the table has no key.

    The server leaves a large value out of an UPDATE that did not change it. `inherited` marks such values by column
    in `added`. They are those of the stored row whose key is in `origins`.
    """

    removed: list[Array]
    added: list[Array]
    inherited: dict[int, Numbers] = field(default_factory=dict)
    origins: list[Array] = field(default_factory=list)


def net_effect(changes: RowChanges, key: Sequence[int]) -> Net:
    """Return the rows that these changes remove and add.

    `key` has the places of the key columns. Without one nothing is netted, and rows must be added first.
    """
    new = [_with_old_values(changes, place) for place in range(len(changes.new))]
    is_insert = changes.kinds[changes.kinds != DELETE] == INSERT
    if any((column.unchanged & is_insert).any() for column in new):
        raise OutOfStep("a new row came without one of its values")
    if key and not (changes.kinds == INSERT).all():
        return _net_by_key(changes, new, key)
    is_old_missing = (changes.has_old != (changes.kinds != INSERT)).any()
    if is_old_missing or any(column.unchanged.any() for column in (*new, *changes.old)):
        raise OutOfStep("a change came without the whole of its old row")
    return Net([changes.old[place].texts for place in key or range(len(new))], [column.texts for column in new])


def _with_old_values(changes: RowChanges, place: int) -> Cells:
    """Fill in the unchanged values that the same message has in its old row."""
    new, old = changes.new[place], changes.old[place].texts
    if not (len(old) and new.unchanged.any()):
        return new
    has_new = changes.kinds != DELETE
    old_rows = (np.cumsum(changes.has_old) - 1)[has_new]
    is_known = new.unchanged & changes.has_old[has_new] & present(old)[old_rows]
    rows = np.where(is_known, len(new.texts) + old_rows, np.arange(len(new.texts)))
    return Cells(take(pa.concat_arrays([new.texts, old]), rows), new.unchanged & ~is_known)


def _net_by_key(changes: RowChanges, new: list[Cells], key: Sequence[int]) -> Net:
    """Net changes that each remove a key, add one, or do both. Only a key's first and last such events count."""
    has_new, count = changes.kinds != DELETE, len(new[0].texts)
    keys = [pa.concat_arrays([new[place].texts, changes.old[place].texts]) for place in key]
    if any(column.null_count for column in keys):
        raise OutOfStep("a change came without its key")
    new_rows = np.cumsum(has_new) - 1
    old_rows = np.where(changes.has_old, count + np.cumsum(changes.has_old) - 1, new_rows)
    # Event 2n is the removal by change n, and 2n + 1 its addition. `rows` says where in `keys` each has its key.
    events = np.flatnonzero(np.stack([changes.kinds != INSERT, has_new], axis=1))
    rows = np.stack([old_rows, new_rows], axis=1).ravel()[events]
    identities = _numbered(keys)[rows]
    order = np.argsort(identities, kind="stable")
    events, rows, identities = events[order], rows[order], identities[order]
    is_addition = events % 2 == 1
    is_first = np.append(True, identities[1:] != identities[:-1])
    if (~is_first[1:] & (is_addition[1:] == is_addition[:-1])).any():
        raise OutOfStep("a key was added or removed twice in a row")
    kept = np.sort(rows[np.append(is_first[1:], True) & is_addition])
    removed = [take(column, rows[is_first & ~is_addition]) for column in keys]
    if not any(column.unchanged.any() for column in new):
        return Net(removed, [take(column.texts, kept) for column in new])

    # An UPDATE's row follows the row that was last added with its old key, or else the stored row with that key.
    itself, updates = np.arange(count), np.flatnonzero(~is_addition & has_new[events // 2])
    updated = new_rows[events[updates] // 2]
    previous, old_keys = itself.copy(), itself.copy()
    previous[updated] = np.where(is_first[updates], updated, rows[updates - 1])
    old_keys[updated] = rows[updates]
    added, inherited = [], {}
    for place, column in enumerate(new):
        givers = _ends(np.where(column.unchanged, previous, itself))[kept]
        added.append(take(column.texts, givers))
        if column.unchanged[givers].any():
            inherited[place] = column.unchanged[givers]
    origins = old_keys[_ends(previous)[kept]]
    return Net(removed, added, inherited, [take(column, origins) for column in keys] if inherited else [])


def _numbered(keys: Sequence[Array]) -> Numbers:
    """Give equal keys the same number. PostgreSQL's text never holds a zero byte."""
    joined = keys[0] if len(keys) == 1 else pc.binary_join_element_wise(*keys, b"\0")
    return numbers(joined.dictionary_encode().indices, np.int32)


def _ends(links: Numbers) -> Numbers:
    """Follow each link to the row that links to itself."""
    while ((further := links[links]) != links).any():
        links = further
    return links
