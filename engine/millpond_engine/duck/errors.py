"""Translates DuckDB's errors to PostgreSQL's form: a SQLSTATE, a one-line message, and the rest as detail or hint.

DuckDB gives a kind ("Binder", "Constraint") and prose, so the precise state comes from patterns over the prose.
"""

import json
import logging
import re
from typing import Any

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_engine.duck.csv_errors import csv_error
from millpond_engine.duck.paths import outside_allowed_folders
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.model.secrets import S3_PREFIX

logger = logging.getLogger(__name__)

_ENVELOPE = re.compile(r"(?P<kind>[A-Za-z][A-Za-z ]*) Error: (?P<body>.*)", re.DOTALL)
_HINT = re.compile(r"\s*(Did you mean|Candidate|Use |Either |Perhaps|Possible|Try )")
_ADVICE_TO_SET = re.compile(r',? (?:or |Use ")SET \w+.*', re.DOTALL)
_SANDBOX = re.compile(r"(Cannot access .*) - file system operations are disabled by configuration", re.DOTALL)
# How the server's macros and Python functions report an error. One that is found in binding is a struct's missing key.
_RAISED = r"Python exception [\w ]+: RuntimeError: |Traceback .*?\nRuntimeError: "
_STATED = re.compile(
    rf"""(?:{_RAISED}|Could not find key ")?SQLSTATE ({"|".join(State)}): (.*?)(?:\n+At:\n.*|" in struct.*)?$""",
    re.DOTALL,
)
_SUGGESTION = re.compile(r'([^"]*)"(.*)"(\??)')
_BETWEEN_NAMES = re.compile(r'"?(?:, | or )"?')
_NO_ROOM = "No space left|Disk quota|File too large"
_MAX_HINT_LINES = 8

# For each kind, the first pattern found in the message gives the state; the empty pattern is the fallback.
_PATTERNS: dict[str, dict[str, State]] = {
    "Parser": {"Max expression depth": State.STATEMENT_TOO_COMPLEX, "": State.SYNTAX_ERROR},
    "Syntax": {"": State.SYNTAX_ERROR},
    "Catalog": {
        r"^(Table|View) with name .* does not exist|^Sequence with name .* does not": State.UNDEFINED_TABLE,
        r"^[\w ]*(Function|Macro) with name .* does not exist": State.UNDEFINED_FUNCTION,
        r"^Schema with name .* does not exist|No catalog \+ schema named": State.INVALID_SCHEMA_NAME,
        r"^Catalog .* does not exist": State.INVALID_CATALOG_NAME,
        r"does not exist|^unrecognized configuration": State.UNDEFINED_OBJECT,
        r"^(Table|View|Index|Sequence) with name .* already exists|^Could not rename": State.DUPLICATE_TABLE,
        r"^Schema with name .* already exists": State.DUPLICATE_SCHEMA,
        r"^Column with name .* already exists": State.DUPLICATE_COLUMN,
        r"already exists": State.DUPLICATE_OBJECT,
        r"^Existing object .* is of type|is not an? \w+$": State.WRONG_OBJECT_TYPE,
        r"main key table|depends? on it": State.DEPENDENT_OBJECTS_STILL_EXIST,
        r"write-write conflict": State.SERIALIZATION_FAILURE,
        "": State.SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION,
    },
    "Binder": {
        r"^Referenced (update )?column|does not have a column|^Column .* (not found|does not)": State.UNDEFINED_COLUMN,
        r"^Referenced table": State.UNDEFINED_TABLE,
        r"^Ambiguous reference to column": State.AMBIGUOUS_COLUMN,
        r"^No function matches|^Could not choose a best|^Cannot compare values": State.UNDEFINED_FUNCTION,
        r"must appear in the GROUP BY|aggregate function calls cannot|cannot contain aggregates": State.GROUPING_ERROR,
        r"^Cannot (mix|combine|deduce)": State.DATATYPE_MISMATCH,
        r"^Can only \w+ (from )?base table": State.WRONG_OBJECT_TYPE,
        r"^Prepared statement .* does not exist": State.INVALID_SQL_STATEMENT_NAME,
        r"^Catalog .* does not exist|database not found": State.INVALID_CATALOG_NAME,
        r"already (exists|attached)": State.DUPLICATE_OBJECT,
        r"values were supplied|number of result columns|^Column name/value mismatch": State.SYNTAX_ERROR,
        r"Max expression depth": State.STATEMENT_TOO_COMPLEX,
        "": State.SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION,
    },
    "Constraint": {
        r"^NOT NULL": State.NOT_NULL_VIOLATION,
        r"^CHECK": State.CHECK_VIOLATION,
        r"^Violates foreign key": State.FOREIGN_KEY_VIOLATION,
        r"[Dd]uplicate": State.UNIQUE_VIOLATION,
        "": State.INTEGRITY_CONSTRAINT_VIOLATION,
    },
    "Conversion": {
        r"^(date|time|timestamp) field value out of range|^(Date|Time|Timestamp) out of": State.DATETIME_FIELD_OVERFLOW,
        r"^invalid \w+ field format|^Could not convert string .* to INTERVAL": State.INVALID_DATETIME_FORMAT,
        r"^Could not convert string '\s*[-+]?\d+\s*' to U?INT\d": State.NUMERIC_VALUE_OUT_OF_RANGE,
        r"is out of range|^Could not cast value .* to DECIMAL": State.NUMERIC_VALUE_OUT_OF_RANGE,
        r"^Unimplemented type for cast": State.DATATYPE_MISMATCH,
        "": State.INVALID_TEXT_REPRESENTATION,
    },
    "Invalid Input": {
        r"^Division by zero|^decimal_division: division by zero": State.DIVISION_BY_ZERO,
        r"^More than one row returned": State.CARDINALITY_VIOLATION,
        r"^Values were not provided|^Parameter argument/count mismatch": State.UNDEFINED_PARAMETER,
        r"the configuration has been locked": State.INSUFFICIENT_PRIVILEGE,
        r"attached in read-only mode": State.READ_ONLY_SQL_TRANSACTION,
        r"^Could not parse string .* according to format": State.INVALID_DATETIME_FORMAT,
        r"^Malformed JSON": State.INVALID_TEXT_REPRESENTATION,
        r"^Invalid unicode": State.CHARACTER_NOT_IN_REPERTOIRE,
        r"^CSV Error": State.BAD_COPY_FILE_FORMAT,
        r"^Current transaction is aborted": State.IN_FAILED_SQL_TRANSACTION,
        "": State.INVALID_PARAMETER_VALUE,
    },
    "TransactionContext": {
        r"^Current transaction is aborted": State.IN_FAILED_SQL_TRANSACTION,
        r"read-only mode": State.READ_ONLY_SQL_TRANSACTION,
        r"no transaction is active": State.NO_ACTIVE_SQL_TRANSACTION,
        r"within a transaction|can only write to a single": State.ACTIVE_SQL_TRANSACTION,
        r"foreign key": State.FOREIGN_KEY_VIOLATION,
        r"[Dd]uplicate key|constraint viol": State.UNIQUE_VIOLATION,
        _NO_ROOM: State.DISK_FULL,
        r"could not allocate|failed to (allocate|pin)": State.OUT_OF_MEMORY,
        r"Could not (write|fsync|truncate)": State.IO_ERROR,
        r"^Cannot CHECKPOINT": State.OBJECT_IN_USE,
        r"[Cc]onflict|another transaction|different transaction|has been altered": State.SERIALIZATION_FAILURE,
        "": State.INVALID_TRANSACTION_STATE,
    },
    "IO": {
        _NO_ROOM: State.DISK_FULL,
        r"^No files found|No such file": State.UNDEFINED_FILE,
        r"Could not set lock": State.OBJECT_IN_USE,
        "": State.IO_ERROR,
    },
    "Out of Memory": {r"max_temp_directory_size": State.DISK_FULL, "": State.OUT_OF_MEMORY},
    "Out of Range": {"": State.NUMERIC_VALUE_OUT_OF_RANGE},
    "Divide by Zero": {"": State.DIVISION_BY_ZERO},
    "Decimal": {"": State.NUMERIC_VALUE_OUT_OF_RANGE},
    "Sequence": {"reached m": State.NUMERIC_VALUE_OUT_OF_RANGE, "": State.OBJECT_NOT_IN_PREREQUISITE_STATE},
    "Dependency": {"": State.DEPENDENT_OBJECTS_STILL_EXIST},
    "Permission": {"": State.INSUFFICIENT_PRIVILEGE},
    "Not implemented": {"^Unknown TimeZone": State.INVALID_PARAMETER_VALUE, "": State.FEATURE_NOT_SUPPORTED},
    "Missing Extension": {"": State.FEATURE_NOT_SUPPORTED},
    "Extension Autoloading": {"": State.FEATURE_NOT_SUPPORTED},
    "Mismatch Type": {"": State.DATATYPE_MISMATCH},
    "Invalid type": {"": State.DATATYPE_MISMATCH},
    "Invalid Configuration": {"": State.INVALID_PARAMETER_VALUE},
    "Parameter Not Resolved": {"": State.UNDEFINED_PARAMETER},
    "Parameter Not Allowed": {"": State.UNDEFINED_PARAMETER},
    "Serialization": {"": State.IO_ERROR},
    "HTTP": {"": State.IO_ERROR},
    "Connection": {"": State.CONNECTION_FAILURE},
    "Resource In Use": {"": State.OBJECT_IN_USE},
    "INTERRUPT": {"": State.QUERY_CANCELED},
    # A commit that is durable must not be reported as one that found no room.
    "FATAL": {
        "^Transaction COMMIT succeeded": State.CRASH_SHUTDOWN,
        _NO_ROOM: State.DISK_FULL,
        "": State.CRASH_SHUTDOWN,
    },
}


def translate(exception: BaseException, text: str | None = None) -> SqlError:
    """Return any exception as a SqlError. It has a position only if `text`, the SQL that ran, is given."""
    if isinstance(exception, SqlError):
        return exception
    if isinstance(exception, MemoryError):
        return SqlError(State.OUT_OF_MEMORY, "out of memory")
    if isinstance(exception, RecursionError):
        return SqlError(State.STATEMENT_TOO_COMPLEX, "statement is nested too deeply")
    if is_from_duckdb(exception) and (envelope := _ENVELOPE.match(str(exception))):
        return _from_duckdb(envelope["kind"], _fields(envelope["body"]), text)
    if isinstance(exception, duckdb.Error):
        fields = _fields(str(exception))
        if "exception_type" in fields or is_stated(exception):
            return _from_duckdb(fields.get("exception_type", ""), fields, text)
    else:
        logger.error("unexpected failure of a statement", exc_info=exception)
    return SqlError(State.INTERNAL_ERROR, str(exception) or type(exception).__name__)


def is_from_duckdb(exception: BaseException) -> bool:
    """Return whether DuckDB raised the error. One in the middle of a stream comes through pyarrow, as text."""
    envelope = _ENVELOPE.match(str(exception))
    return isinstance(exception, duckdb.Error) or bool(envelope and envelope["kind"] in _PATTERNS)


def stated(error: SqlError) -> RuntimeError:
    """Return an error as Python code that DuckDB calls must raise it, for `translate` to find its SQLSTATE again."""
    return RuntimeError(f"SQLSTATE {error.state}: {error.message}")


def is_stated(error: duckdb.Error) -> bool:
    """Return whether DuckDB is passing on an error that a file system `stated`, such as a failure of S3."""
    return _STATED.match(_fields(str(error))["exception_message"]) is not None


def _fields(body: str) -> dict[str, Any]:
    """Parse an error's JSON. Those of the Python client, or from before `errors_as_json` is set, are plain text."""
    try:
        fields = json.JSONDecoder().raw_decode(body)[0]
    except ValueError:
        fields = None
    return fields if isinstance(fields, dict) and "exception_message" in fields else {"exception_message": body}


def _from_duckdb(kind: str, fields: dict[str, Any], text: str | None) -> SqlError:
    prose: str = fields["exception_message"]
    if stated := _STATED.match(prose):
        return SqlError(State(stated[1]), stated[2])
    patterns = _PATTERNS.get(kind, {"": State.INTERNAL_ERROR})
    state = next(state for pattern, state in patterns.items() if re.search(pattern, prose))
    if state is State.QUERY_CANCELED:
        cause = "statement timeout" if "execution time" in prose else "user request"
        return SqlError(state, f"canceling statement due to {cause}")
    if refusal := _SANDBOX.match(prose):
        return outside_allowed_folders(refusal[1])
    if short := csv_error(prose):
        return short
    message, detail, hint = _split(prose)
    if state is State.FEATURE_NOT_SUPPORTED and S3_PREFIX in message and "httpfs" in message:
        hint = "S3 needs an extra. Install it with: pip install 'millpond[lake]'"
    return SqlError(state, message, detail=detail, hint=hint, position=_position(fields, text))


def _split(prose: str) -> tuple[str, str | None, str | None]:
    """Split an error into its message, detail and hint. Advice to SET an option is dropped, since they are locked."""
    first, *rest = [line for line in _ADVICE_TO_SET.sub("", prose).splitlines() if line.strip()] or [prose]
    start = next((index for index, line in enumerate(rest) if _HINT.match(line)), len(rest))
    advice = filter(None, (_without_hidden_names(line.strip()) for line in rest[start : start + _MAX_HINT_LINES]))
    return first, "\n".join(rest[:start]) or None, "\n".join(advice) or None


def _without_hidden_names(advice: str) -> str:
    """Remove the server's own objects from the names that DuckDB suggests."""
    if RESERVED_PREFIX not in advice:
        return advice
    suggestion = _SUGGESTION.fullmatch(advice)
    if suggestion is None:
        return ""
    lead, names, end = suggestion.groups()
    shown = [f'"{name}"' for name in _BETWEEN_NAMES.split(names) if RESERVED_PREFIX not in name]
    return lead + (" or " if end else ", ").join(shown) + end if shown else ""


def _position(fields: dict[str, Any], text: str | None) -> int | None:
    """Convert DuckDB's position, in bytes from 0, to PostgreSQL's, in characters from 1."""
    if text is None or "position" not in fields:
        return None
    return len(text.encode()[: int(fields["position"])].decode(errors="ignore")) + 1
