"""The names that an expression can use."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from millpond_dialect.quoting import fold
from millpond_engine.analysis import tree
from millpond_engine.analysis.tree import Node
from millpond_engine.incremental.binding import syntax
from millpond_engine.incremental.interface import Unsupported
from millpond_engine.names import Column


@dataclass(frozen=True)
class Field:
    """A column as the query knows it. `table` is the alias of its FROM item."""

    name: str
    column: Column
    table: str = ""

    @property
    def value(self) -> Node:
        return tree.column(self.column.name)


@dataclass
class Scope:
    """`fields` are the columns of every FROM item, and `visible` those of `*`, where USING has merged some.

    `aliases` are the select items so far, already resolved.
    """

    fields: Sequence[Field] = ()
    visible: Sequence[Field] = ()
    outer: "Scope | None" = None
    aliases: dict[str, Node] = field(default_factory=dict)

    def resolve(self, path: Sequence[str]) -> Node | None:
        if (found := self.column(path)) is not None:
            return found
        if len(path) == 1 and (row := self.of_table(path[0])):
            return syntax.struct({each.name: each.value for each in row})
        if "rowid" in map(fold, path[:2]) and self.fields:
            raise Unsupported("rowid")
        start = 1 if fold(path[0]) == "alias" and len(path) > 1 else 0
        if fold(path[start]) in self.aliases:
            return syntax.extract(self.aliases[fold(path[start])], path[start + 1 :])
        found = self.outer and self.outer.resolve(path)
        if found and syntax.is_more_than_scalar(found):
            raise Unsupported(f'a subquery that refers to the select item "{path[0]}"')
        return found

    def column(self, path: Sequence[str]) -> Node | None:
        if len(path) > 1 and (found := named(self.of_table(path[0]), path[1])):
            return syntax.extract(found.value, path[2:])
        found = named(self.visible, path[0])
        return found and syntax.extract(found.value, path[1:])

    def of_table(self, alias: str) -> list[Field]:
        return [each for each in self.fields if fold(each.table) == fold(alias)]


def named(fields: Sequence[Field], name: str) -> Field | None:
    found = [each for each in fields if fold(each.name) == fold(name)]
    if len(found) > 1:
        raise Unsupported(f'the ambiguous name "{name}"')
    return found[0] if found else None
