"""Deciding whether a write would do just what it did before, if it were run again on a newer snapshot."""

from itertools import pairwise

from millpond_dialect.classifying.statement import Kind, Statement, Verb
from millpond_dialect.dml.nodes import Delete, Insert, Update
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.quoting import fold
from millpond_engine.commands.transactions.inputs import names_read, reads_only_own_rows
from millpond_engine.commands.transactions.moment import TIME_WORDS
from millpond_engine.duck.statements import BatchWrite
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.query.repeatable import UNORDERED, builtins
from millpond_engine.store.transactions.journal import Executed, row_count
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import ROW_VERBS

_GENERATORS = frozenset({"range", "generate_series", "unnest"})
# These aggregates do not depend on the order of the rows, and `error` returns nothing.
_EXACT = _GENERATORS | {"count", "count_star", "min", "max", "bool_and", "bool_or", "error"}
_VARYING = frozenset(
    {"current_time", "localtime", "get_current_time", "current_localtime", "age", "getvariable", "current_setting"}
    | {"txid_current", "current_transaction_id", "current_query_id", "rowid"}
)
_QUERY_WORDS = ("select", "from", "values", "table")


def variation(transactor: Transactor, step: Executed) -> str | None:
    """Return why the statement may give other values when it runs again on the same rows, if it may."""
    statement = step.effective
    if step.image:
        return None
    if step.statement is not statement and transactor.db.prepared.get(step.statement.prepared_name or "") != statement:
        return "a statement that it executed has been deallocated"
    if not _computes_values(statement):
        return None
    is_dml = statement.writes[0].verb in ROW_VERBS
    calls, words = statement.calls | step.statement.calls, statement.words | step.statement.words
    known, macros = builtins(transactor.db.connection), transactor.store.functions.macros
    varying = {call for call in calls - _EXACT if not known.get(call, True) or call.startswith(RESERVED_PREFIX)}
    varying |= words & (_VARYING | UNORDERED)
    varying |= (calls & macros) | step.views
    if not is_dml or transactor.db.hidden_functions or _has_qualified_time(statement):
        varying |= words & TIME_WORDS
    if varying:
        return f"its {statement.command} uses {min(varying)}, whose result may vary"
    if isinstance(statement, BatchWrite):
        return None
    if (isinstance(statement.dml, Update) and statement.dml.sources) or _has_distinct_on(statement):
        return f"its {statement.command} may choose any of several rows"
    return f"its {statement.command} reads a file or a table function" if _reads_outside(statement) else None


def uses_varying_default(transactor: Transactor, step: Executed) -> bool:
    """Return whether the statement may fill a column from a default that varies. Its table must exist by now."""
    statement, unit = step.effective, transactor.unit
    if (
        unit is None
        or step.image
        or not (statement.writes[0].verb in (Verb.UPSERT, Verb.MERGE) or "default" in statement.words)
    ):
        return False
    if statement.writes[0].verb not in ROW_VERBS:
        return False
    dml, known = statement.dml, builtins(unit.connection)
    defaults = transactor.sequences.defaults(unit, step.table).by_column
    if isinstance(dml, Insert) and not dml.by_name and "default" not in statement.words:
        given = set(map(fold, dml.columns)) or defaults.keys()
        defaults = {column: words for column, words in defaults.items() if column not in given}
    others = transactor.store.functions.macros | _VARYING
    words = set().union(*defaults.values())
    is_time_kept = transactor.transaction and transactor.transaction.journal.moment is not None
    return any(not known.get(x, True) or x in others or (x in TIME_WORDS and not is_time_kept) for x in words)


def inputs_of(transactor: Transactor, step: Executed) -> frozenset[str]:
    """Return the unqualified names of the objects on which the statement's effect depends."""
    statement = step.effective
    if not step.image and _computes_values(statement) and statement.command != "ALTER TABLE":
        return step.others | names_read(transactor, statement)
    return step.others.union(fold(part) for write in statement.writes for part in write.name[-1:])


def has_same_inputs(transactor: Transactor, step: Executed, tick: int, *, trusts_count: bool) -> bool:
    """Return whether what the statement read is as it was at `tick`.

    The rows that it changed are locked, so only new rows can differ. The caller `trusts_count` if it will check that
    an UPDATE or a DELETE matches no more rows than before.
    """
    commits, statement = transactor.store.commits, step.effective
    if step.image:
        return not (step.image.insert and commits.inserted_since(step.table, tick))
    if not commits.named_since(inputs_of(transactor, step), tick):
        return True
    if step.count is None or step.others or not reads_only_own_rows(transactor, statement):
        return False
    if not commits.inserted_since(step.table, tick):
        return not commits.altered_since([step.table], tick)
    return isinstance(statement.dml, Update | Delete) and (trusts_count or _holds_its_key(transactor, step))


def _holds_its_key(transactor: Transactor, step: Executed) -> bool:
    """Return whether an UPDATE found the one row that has its unique key, which no insert can then have taken."""
    if step.rows is None or row_count(step) != 1 or transactor.resolve(step.table.key) is None:
        return False
    fixed = {column for column, constants in step.rows.fixed.items() if len(constants) == 1}
    return any(key and fixed.issuperset(key) for key in transactor.shape(step.table).keys)


def _computes_values(statement: Statement) -> bool:
    """Return whether the statement evaluates expressions, rather than only store them."""
    write = statement.writes[0]
    if statement.command == "CREATE TABLE":
        keys = [token.key for token in statement.tokens]
        return any(key == "as" and after in (*_QUERY_WORDS, "with", "(") for key, after in pairwise(keys))
    if statement.command == "ALTER TABLE":
        return statement.words.issuperset(("add", "default")) or "using" in statement.words
    return write.verb in ROW_VERBS or (write.kind is Kind.TYPE and "select" in statement.words)


def _has_qualified_time(statement: Statement) -> bool:
    return any(dot.key == "." and name.folded in TIME_WORDS for dot, name in pairwise(statement.tokens))


def _has_distinct_on(statement: Statement) -> bool:
    return any((first.key, second.key) == ("distinct", "on") for first, second in pairwise(statement.tokens))


def _reads_outside(statement: Statement) -> bool:
    """Return whether the statement may read anything but tables and the functions that generate rows."""
    if statement.command == "ALTER TABLE":
        return False
    generators = sum(name.folded in _GENERATORS and after.key == "(" for name, after in pairwise(statement.tokens))
    has_path = any(a.key in ("from", "join") and b.kind is TokenKind.STRING for a, b in pairwise(statement.tokens))
    is_file = any(each.names and "." in each.parts[-1] for each in statement.reads)
    return has_path or is_file or sum(not each.names for each in statement.reads) > generators
