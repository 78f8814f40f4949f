"""The expressions that put times into buckets: date_trunc, time_slice, date_slice and a cast to DATE."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import fold, quote_text
from millpond_engine.slices import SLICE_MACROS
from millpond_engine.syntax import parser, tree
from millpond_engine.syntax.tree import Node


@dataclass(frozen=True)
class Bucket:
    """It is written `opening`, the time, `closing`. Its value is where it starts, or where it ends if it `is_ceil`.

    `slack` is how long before its start a time can be and still be put in it.
    """

    opening: str
    closing: str
    width: str
    is_ceil: bool = False
    slack: str = "INTERVAL 1 SECOND"

    def of(self, time: str) -> str:
        return f"{self.opening}{time}{self.closing}"

    def start(self, value: str) -> str:
        return f"{value} - {self.width}" if self.is_ceil else value

    def end(self, value: str) -> str:
        return value if self.is_ceil else f"{value} + {self.width}"


CLOCK_CHANGE = "INTERVAL 3 HOUR"
DAY = Bucket("CAST(", " AS DATE)", "INTERVAL 1 DAY", slack=CLOCK_CHANGE)


def split_bucket(connection: DuckDBPyConnection, expression: Node) -> tuple[Bucket, Node] | None:
    """The bucket that an expression makes, if it makes one, and the expression for the time."""
    if expression["class"] == "CAST" and fold(tree.path_of(expression["type_expr"])[-1]) == "date":
        return DAY, expression["child"]
    function = fold(".".join(tree.path_of(expression))) if expression["class"] == "FUNCTION" else ""
    arguments = tree.arguments_of(expression) if function else []
    if function in ("date_trunc", "datetrunc") and len(arguments) == 2:
        bucket = _truncation(connection, tree.text_of(arguments[0]))
        return (bucket, arguments[1]) if bucket else None
    if function in SLICE_MACROS and len(arguments) in (2, 3):
        bucket = _slice(function, *arguments[1:])
        return (bucket, arguments[0]) if bucket else None
    return None


def _truncation(connection: DuckDBPyConnection, unit: str | None) -> Bucket | None:
    width = f"TRY_CAST({quote_text(f'1 {unit}')} AS INTERVAL)"
    is_long = parser.scalar(connection, f"{width} > INTERVAL 1 YEAR")
    if is_long is None:
        return None
    # DuckDB rounds the decades and centuries before the year 1 upwards.
    return Bucket(f"date_trunc({quote_text(unit)}, ", ")", width, slack=width if is_long else Bucket.slack)


def _slice(function: str, width: Node, boundary: Node | None = None) -> Bucket | None:
    side = fold(tree.text_of(boundary) or "") if boundary else "floor"
    if side not in ("floor", "ceil") or tree.contains(width, "COLUMN_REF", "SUBQUERY"):
        return None
    interval = f"CAST({parser.render_expression(width)} AS INTERVAL)"
    slack = CLOCK_CHANGE if function == "date_slice" else Bucket.slack
    return Bucket(f"{function}(", f", {interval}, '{side}')", interval, side == "ceil", slack)
