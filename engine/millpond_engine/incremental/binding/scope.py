"""The names that an expression can use."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from millpond_dialect.quoting import fold
from millpond_engine.incremental.binding import syntax
from millpond_engine.incremental.interface import Unsupported
from millpond_engine.names import Column
from millpond_engine.syntax import make
from millpond_engine.syntax.tree import Node

_WITH_FIELDS = ("STRUCT", "MAP", "UNION", "JSON", "VARIANT", "GEOMETRY")


@dataclass(frozen=True)
class Field:
    """A column as the query knows it. `table` is the alias of its FROM item."""

    name: str
    column: Column
    table: str = ""

    @property
    def value(self) -> Node:
        return make.column(self.column.name)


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
        found = self._column(path) or self._row(path) or self._item(path)
        return found or self._in_outer_query(path)

    def _column(self, path: Sequence[str]) -> Node | None:
        if len(path) > 1 and (found := named(self.of_table(path[0]), path[1])):
            return syntax.extract(found.value, path[2:])
        found = named(self.visible, path[0])
        if found is None:
            if self.fields and "rowid" in map(fold, path[:2]):
                raise Unsupported("rowid")
            return None
        if len(path) > 1 and self.outer and self.outer.knows_table(path[0]):
            if found.column.type.startswith(_WITH_FIELDS):
                raise Unsupported(f'"{path[0]}" as the name of both a column and an outer query\'s table')
            return None
        return syntax.extract(found.value, path[1:])

    def _row(self, path: Sequence[str]) -> Node | None:
        row = self.of_table(path[0]) if len(path) == 1 else None
        return syntax.struct({each.name: each.value for each in row}) if row else None

    def _item(self, path: Sequence[str]) -> Node | None:
        if len(path) > 1 and self.outer and self.outer.knows_table(path[0]):
            return None
        name, *members = path[1:] if fold(path[0]) == "alias" and len(path) > 1 else path
        return syntax.extract(self.aliases[fold(name)], members) if fold(name) in self.aliases else None

    def _in_outer_query(self, path: Sequence[str]) -> Node | None:
        found = self.outer.resolve(path) if self.outer else None
        if found and syntax.is_more_than_scalar(found):
            raise Unsupported(f'a subquery that refers to the select item "{path[0]}"')
        return found

    def knows_table(self, alias: str) -> bool:
        return bool(self.of_table(alias) or (self.outer and self.outer.knows_table(alias)))

    def of_table(self, alias: str) -> list[Field]:
        return [each for each in self.fields if fold(each.table) == fold(alias)]


def named(fields: Sequence[Field], name: str) -> Field | None:
    found = [each for each in fields if fold(each.name) == fold(name)]
    if len(found) > 1:
        raise Unsupported(f'the ambiguous name "{name}"')
    return found[0] if found else None
