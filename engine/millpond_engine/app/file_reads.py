"""Finds the statements that read files, whose columns can change without DDL."""

import re
from collections.abc import Hashable
from functools import partial
from weakref import WeakKeyDictionary

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.names import Parts
from millpond_engine.model.names import RESERVED_PREFIX, Name
from millpond_engine.query.analysis.views import view_if_any
from millpond_engine.store.schema_cache import SchemaCache
from millpond_engine.store.transactor import Transactor

_FILE = re.compile(r"""\.(?:csv|tsv|parquet|json|jsonl|ndjson|gz|zst)['"]""", re.IGNORECASE)
_known: WeakKeyDictionary[Transactor, SchemaCache[Hashable, bool]] = WeakKeyDictionary()


def reads_files(transactor: Transactor, statement: Statement) -> bool:
    """Return whether a statement may read a file, by itself or through plain views."""
    if _names_file(statement):
        return True
    if (cache := _known.get(transactor)) is None:
        cache = _known[transactor] = SchemaCache()
    path = transactor.db.settings.in_force.search_path
    names = (each.parts for each in statement.reads if each.names)
    return any(cache.get(transactor, (x, path), partial(_is_over_files, transactor, x)) for x in names)


def _names_file(statement: Statement) -> bool:
    return any(name.startswith(("read_", "parquet_")) for name in statement.calls) or bool(_FILE.search(statement.text))


def _is_over_files(transactor: Transactor, parts: Parts) -> bool:
    pending, seen = [parts], set[Name]()
    try:
        while pending:
            name = transactor.resolve(pending.pop())
            if name is None or name in seen or name.name.startswith(RESERVED_PREFIX):
                continue
            seen.add(name)
            if view := view_if_any(transactor.db.connection, name):
                if _names_file(query := classify(view.query)):
                    return True
                # A view looks for a relation in its own schema too.
                read = [each.parts for each in query.reads if each.names]
                pending += read + [(*name.key[: 3 - len(each)], *each) for each in read if len(each) < 3]
    except duckdb.Error:
        return False  # The statement will fail in the same way, if it does read that relation.
    return False
