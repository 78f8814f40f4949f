"""The envelope of a join: the changed rows of each side, joined to all the rows of the other.

Whether a row is padded with NULLs depends on every row of the other side. So once that side has changed, its columns
are no longer known, and in `sales LEFT JOIN shops` a changed shop reaches the sales that it joins or used to join.
"""

from dataclasses import replace

from millpond_dialect.quoting import fold, quote_name
from millpond_engine.partitions.tracing.expressions import Expressions
from millpond_engine.partitions.tracing.model import Envelope, Field, Scope, Untraceable
from millpond_engine.syntax.tree import Node

# Whether the left and the right side keep their rows that match nothing.
_PRESERVED = {"INNER": (False, False), "LEFT": (True, False), "RIGHT": (False, True), "FULL": (True, True)}
_FILTERING = ("SEMI", "ANTI")


class Join:
    def __init__(self, expressions: Expressions, node: Node, left: Envelope, right: Envelope, outer: Scope) -> None:
        self._left, self._right = left, right
        self._kind = "FULL" if node["join_type"] == "OUTER" else node["join_type"]
        self._shared = _using(node, left, right)
        self._using = [name for name in self._shared if _knows(left, name) and _knows(right, name)]
        scope = Scope((*left.fields, *right.fields), outer=outer)
        kept, self._is_whole = expressions.conditions(node["condition"], scope)
        if self._using != self._shared:
            self._is_whole, expressions.is_relaxed = False, True
        self._condition = f"ON {' AND '.join(kept) or 'true'}"
        if self._using:
            self._condition = f"USING ({', '.join(map(quote_name, self._using))})"
        # A changed row on the right of ASOF reaches at most the rows that meet its conditions.
        self._is_asof = node["ref_type"] == "ASOF"
        is_plain = node["ref_type"] in ("REGULAR", "CROSS", "NATURAL") and self._kind in (*_PRESERVED, *_FILTERING)
        is_simple_asof = self._is_asof and self._kind in ("INNER", "LEFT") and self._is_whole and not self._using
        if not (is_plain or is_simple_asof) or node.get("ranking_expression"):
            raise Untraceable(f"its {node['ref_type']} join")

    def envelope(self) -> Envelope:
        return self._filtered() if self._kind in _FILTERING else self._joined()

    def _filtered(self) -> Envelope:
        left, right = self._left, self._right
        if right.is_exact and self._is_whole:
            changed = tuple(self._text(each, self._kind, right.rows) for each in left.changed)
            return Envelope(left.fields, self._text(left.rows, self._kind, right.rows), changed)
        reached = (self._text(left.rows, "SEMI", each) for each in right.changed)
        return Envelope(left.fields, left.rows, (*left.changed, *reached))

    def _joined(self) -> Envelope:
        left, right = self._left, self._right
        keeps_left, keeps_right = _PRESERVED[self._kind]
        loses_left = keeps_right and not (left.is_exact and self._is_whole)
        loses_right = keeps_left and not (right.is_exact and self._is_whole)
        asof = "ASOF " if self._is_asof and right.is_exact else ""
        from_left, from_right = asof + ("LEFT" if keeps_left else "INNER"), "RIGHT" if keeps_right else "INNER"
        changed = (
            *(self._text(each, from_left, right.rows, is_needless=loses_right) for each in left.changed),
            *(self._text(left.rows, from_right, each, is_needless=loses_left) for each in right.changed),
        )
        is_needless = self._kind != "INNER" and (loses_left, loses_right) == (keeps_right, keeps_left)
        rows = self._text(left.rows, asof + self._kind, right.rows, is_needless=is_needless)
        fields = self._fields(left.unknown() if loses_left else left, right.unknown() if loses_right else right)
        return Envelope(fields, rows, changed)

    def _text(self, left: str, kind: str, right: str, *, is_needless: bool = False) -> str:
        """Matching is needless when all that it would add is unknown columns."""
        return f"({left} {kind} JOIN {right} {'ON false' if is_needless and not self._using else self._condition})"

    def _fields(self, left: Envelope, right: Envelope) -> tuple[Field, ...]:
        suppliers = {"RIGHT": [self._right], "FULL": [self._left, self._right]}.get(self._kind, [self._left])
        fields: list[Field] = []
        for position, each in enumerate((*left.fields, *right.fields)):
            is_merged = fold(each.name) in self._shared and not each.needs_table
            if is_merged and position < len(left.fields):
                fields.append(Field(each.name, all(_knows(side, fold(each.name)) for side in suppliers)))
            if each.table or not is_merged:
                fields.append(replace(each, needs_table=each.needs_table or is_merged))
        return tuple(fields)


def _knows(side: Envelope, name: str) -> bool:
    return Scope(side.fields).knows([name])


def _using(node: Node, left: Envelope, right: Envelope) -> list[str]:
    if node["ref_type"] != "NATURAL":
        return [fold(name) for name in node["using_columns"]]
    on_right = {fold(each.name) for each in right.fields}
    return list(dict.fromkeys(fold(each.name) for each in left.fields if fold(each.name) in on_right))
