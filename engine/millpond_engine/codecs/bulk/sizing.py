"""Record batches in the size that suits encoding: large enough to repay its fixed costs, and small in memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

_MOST_ROWS = 65_536
_MOST_BYTES = 8 << 20


def resized(batches: Iterable[Any]) -> Iterator[Any]:
    """The same rows. The first batch waits for no other, so that the client can start."""
    waiting: list[Any] = []
    rows = size = 0
    for number, batch in enumerate(batches):
        added = batch.get_total_buffer_size()
        if waiting and size + added > _MOST_BYTES:
            yield _merged(waiting)
            rows = size = 0
        if added > _MOST_BYTES:
            step = max(len(batch) * _MOST_BYTES // added, 1)
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))
        elif len(batch):
            waiting.append(batch)
            rows, size = rows + len(batch), size + added
            if not number or rows >= _MOST_ROWS:
                yield _merged(waiting)
                rows = size = 0
    if waiting:
        yield _merged(waiting)


def _merged(waiting: list[Any]) -> Any:
    """Empties the list."""
    batch = waiting[0] if len(waiting) == 1 else pa.concat_batches(waiting)
    waiting.clear()
    return batch
