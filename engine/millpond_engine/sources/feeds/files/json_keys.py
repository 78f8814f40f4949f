"""Finding the keys of a JSON file's objects, and refusing those that seem to be misspelt or renamed."""

import json
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_text
from millpond_engine.model.cell_text import heading_key
from millpond_engine.query.analysis.files.listing import call_sql
from millpond_engine.query.analysis.files.nesting import Each, Path, Type, label, members

_LEAST_SIMILARITY = 0.75
_LONG_NUMBER = r"(\d\.?){16}|\d[eE][-+]?\d{3}"


class JsonKeys:
    """The keys of one file. `names` has every key that an outermost object has.

    Unless it `may_have_long_numbers`, every number in the file keeps its digits as a DOUBLE.
    """

    def __init__(self, connection: DuckDBPyConnection, patterns: list[str]) -> None:
        self._connection = connection
        self._objects = call_sql("read_json_objects", patterns, [("format", "'auto'"), ("hive_partitioning", "false")])
        # Few objects differ in their keys, so those are sorted afterwards. The reader trims each value.
        keys = "CASE WHEN starts_with(json, '{') THEN json_keys(json) END"
        is_long = f"regexp_matches(json, {quote_text(_LONG_NUMBER)})"
        own = f"SELECT DISTINCT {keys} AS keys, {is_long} AS is_long FROM {self._objects}"
        found = connection.execute(f"SELECT list_sort(keys), bool_or(is_long) FROM ({own}) GROUP BY 1").fetchall()
        self._shapes = [shape for shape, _ in found]
        self.may_have_long_numbers = any(is_long for _, is_long in found)
        if None in self._shapes:
            raise SqlError(State.BAD_COPY_FILE_FORMAT, "the file has a JSON value that is not an object of columns")
        self.names: list[str] = sorted(set().union(*self._shapes))

    def refuse_substitutes(self, types: Mapping[str, Type]) -> None:
        """Raise if a column would be NULL where an unknown key may have its value.

        That is so if no object has the column while some have an unknown key, or if one has a similar key instead.
        """
        columns = {heading_key(name): name for name in types}
        unknown = {heading_key(name): name for name in self.names if heading_key(name) not in columns}
        present = set(map(heading_key, self.names))
        _refuse_both((), [name for key, name in columns.items() if key not in present], unknown.values())
        for key, name in unknown.items():
            for similar in get_close_matches(key, columns, cutoff=_LEAST_SIMILARITY):
                if any(name in shape and similar not in map(heading_key, shape) for shape in self._shapes):
                    _refuse_both((), [columns[similar]], [name])
        if any("STRUCT(" in str(type_) for type_ in types.values()):
            [(merged,)] = self._connection.execute(f"SELECT json_group_structure(json) FROM {self._objects}").fetchall()
            for name, structure in json.loads(merged).items():
                if column := columns.get(heading_key(name)):
                    _compare((column,), types[column], structure)


def _compare(path: Path, type_: Type, structure: object) -> None:
    """Compare a nested type with `structure`, which has the keys of all the values at the path."""
    inner = members(type_)
    if isinstance(structure, list) and Each.ELEMENT in inner:
        _compare((*path, Each.ELEMENT), inner[Each.ELEMENT], structure[0])
    elif isinstance(structure, dict) and type_.id == "struct":
        fields, found = {fold(str(name)): str(name) for name in inner}, set(map(fold, structure))
        missing = [name for key, name in fields.items() if key not in found]
        _refuse_both(path, missing, [name for name in structure if fold(name) not in fields])
        for name, member in structure.items():
            if field := fields.get(fold(name)):
                _compare((*path, field), inner[field], member)


def _refuse_both(path: Path, missing: Collection[str], unknown: Collection[str]) -> None:
    def listed(names: Iterable[str]) -> str:
        return ", ".join(f'"{label((*path, name))}"' for name in names)[:200]

    if missing and unknown:
        message = f"the file lacks {listed(missing)} where it has {listed(unknown)}, which the source does not"
        hint = "Correct the key. If the two are unrelated, give the source MISSING_KEYS 'null'."
        raise SqlError(State.BAD_COPY_FILE_FORMAT, message, hint=hint)
