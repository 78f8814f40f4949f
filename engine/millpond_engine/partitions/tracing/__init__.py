"""Which partitions a change can reach.

The view's query is rewritten to run over the changed rows, keeping only what can be worked out row by row. That may
name too many partitions, and never too few.
"""

from millpond_engine.partitions.tracing.model import Untraceable
from millpond_engine.partitions.tracing.reach import Tracing

__all__ = ["Tracing", "Untraceable"]
