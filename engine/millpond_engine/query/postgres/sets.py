"""Functions that return sets. In FROM, PostgreSQL names their columns after the alias or the function."""

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold
from millpond_engine.query.postgres.calls import SET_COLUMNS
from millpond_engine.query.postgres.markers import CALLED
from millpond_engine.query.postgres.nodes import cast, sql, unsupported
from millpond_engine.query.postgres.types import Scope
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

_SCALAR = "scalar_column"


def function_source(item: Node, name: str, translated: Node, scope: Scope) -> Node:
    """Return the FROM item for a call of the function `name`, which a select list would have as `translated`."""
    if tree.function_of(translated) != "unnest":
        return item
    lists, fields = tree.arguments_of(translated), translated.get(SET_COLUMNS, ())
    alias, given = item["alias"] or name.removesuffix(CALLED), item["column_name_alias"]
    names = list(fields or ([alias] if len(lists) == 1 else ["unnest"] * len(lists)))
    item = item | {_SCALAR: (given or names)[0] if len(names) == 1 else None}
    is_numbered = item.get("with_ordinality") == "WITH_ORDINALITY"
    names = [*given, *[*names, *["ordinality"] * is_numbered][len(given) :]]
    if name == "generate_series":
        query = _series(item, lists[0], scope)
    elif len(lists) == 1 and len(fields) < 2:
        return item | {"function": make.call("unnest", lists[0]), "alias": alias, "column_name_alias": names}
    else:
        columns = [make.call("unnest", each) for each in lists]
        columns = [make.extract(columns[0], [field]) for field in fields] or columns
        longest = make.call("greatest", *(make.call("len", each) for each in lists))
        query = make.select(columns + [sql("unnest(range(1, n + 1))", n=longest)] * is_numbered)
    kept = {key: item.get(key) for key in ("sample", _SCALAR)}
    return make.subquery(query) | kept | {"alias": alias, "column_name_alias": names}


def value_source(item: Node, name: str, value: Node, scope: Scope) -> Node | None:
    """Return the FROM item for a call of a function that returns one value, or None if there is no such function."""
    query, alias = make.select([value]), item["alias"] or name
    if not scope.columns(query):
        return None
    names = item["column_name_alias"] or [alias]
    return make.subquery(query) | {"alias": alias, "column_name_alias": names, _SCALAR: names[0]}


def scalar_column(name: str, scope: Scope | None) -> Node | None:
    """Return the column that a name means if it is the alias of a set of scalars. To DuckDB it would be a row."""
    while scope:
        for item in tree.from_items(scope.source) if scope.source else ():
            if fold(item.get("alias", "")) == name and item.get(_SCALAR) not in (None, name):
                return None if scope.own_column("", name) else make.column(name, item[_SCALAR])
        scope = scope.outer
    return None


def _series(item: Node, values: Node, scope: Scope) -> Node:
    """Read a series from DuckDB's table function, which does not hold it in memory as a list."""
    call = values["child"] if values["class"] == "CAST" else values
    is_native = tree.function_of(call) == "generate_series"
    source = item | {"function": call if is_native else make.call("unnest", values), "alias": "series"}
    value = cast(make.column("series", "value"), scope.type(values).removesuffix("[]"))
    numbers = [make.column("series", "ordinality")] * (item.get("with_ordinality") == "WITH_ORDINALITY")
    return make.select([value, *numbers], source | {"column_name_alias": ["value"], "sample": None})


def refuse_distinct_sets(query: Node) -> None:
    """Raise 0A000 if DISTINCT ON would drop rows of a set in the select list, which PostgreSQL expands afterwards."""
    keys = tree.modifier(query, "DISTINCT").get("distinct_on_targets", ())
    named = {tree.integer_of(each) or fold(tree.name_of(each)) for each in keys} - {""}
    sets = [(at, fold(x["alias"])) for at, x in enumerate(query["select_list"], 1) if keys and _has_set(x)]
    if sets and not any(map(_has_set, keys)) and all(named.isdisjoint(each) for each in sets):
        raise unsupported("DISTINCT ON with a set-returning function in the select list", "Put one in a subquery.")


def _has_set(node: Node) -> bool:
    return any(tree.function_of(part) == "unnest" for part in tree.parts_of(node))


def integer_series(node: Node, scope: Scope) -> Node:
    arguments = tree.arguments_of(node)
    if tree.integer_of(arguments[2]) == 0:
        raise SqlError(State.INVALID_PARAMETER_VALUE, "step size cannot equal zero")
    series = sql("main.generate_series(a, b, c)", **dict(zip("abc", arguments, strict=True)))
    return series if "BIGINT" in map(scope.type, arguments) else cast(series, "INTEGER[]")
