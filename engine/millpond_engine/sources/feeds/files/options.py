"""The format and options of a source over files, checked."""

import math
import re
from dataclasses import dataclass

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.source_nodes import FilesDefinition
from millpond_engine.codecs.copy.options import Options, checked_options

SUFFIXES = {
    "csv": r"\.(csv|tsv)(\.(gz|bz2|zst))?",
    "json": r"\.(json|jsonl|ndjson)(\.(gz|zst))?",
    "parquet": r"\.parquet",
}
# A pattern that asks for text files means CSV, but those in a folder may be anything.
_FORMAT_BY_SUFFIX = SUFFIXES | {"csv": SUFFIXES["csv"].replace("tsv", "tsv|txt")}
_OF_EVERY_FORMAT = ("dateformat", "timestampformat", "quiet_seconds", "on_change")
_CHOICES = {"on_change": ("replace", "append"), "total_row": ("skip", "load"), "missing_keys": ("null",)}
_DEFAULT_QUIET_SECONDS = "1"


@dataclass(frozen=True)
class FileOptions:
    """`copy` holds the options that COPY also has. A local file must be unchanged for `quiet_seconds` to be loaded.

    `on_change`, `total_row` and `missing_keys` settle what a file could leave in doubt, and are None unless given.
    """

    format: str
    copy: Options
    quiet_seconds: float
    has_declared_columns: bool
    on_change: str | None
    total_row: str | None
    missing_keys: str | None


def file_options(definition: FilesDefinition) -> FileOptions:
    format_, given = definition.format or _format_of(definition.pattern), dict(definition.options)
    for name in given.keys() & {"format", "freeze"}:
        hint = "Write FORMAT before WITH." if name == "format" else None
        raise SqlError(State.SYNTAX_ERROR, f'option "{name}" not recognized', hint=hint)
    of_copy = {name: value for name, value in given.items() if name not in (*_CHOICES, "quiet_seconds")}
    copy = checked_options(list(({"format": "csv", "header": "true"} | of_copy).items()), is_from=True)
    for name in given.keys() - _OF_EVERY_FORMAT:
        if (own := "json" if name == "missing_keys" else "csv") != format_:
            raise SqlError(State.FEATURE_NOT_SUPPORTED, f"option {name.upper()} is available only for {own.upper()}")
    quiet_seconds = _seconds(given.get("quiet_seconds", _DEFAULT_QUIET_SECONDS))
    choices = {name: _choice(name, given[name]) if name in given else None for name in _CHOICES}
    return FileOptions(format_, copy, quiet_seconds, bool(definition.columns), **choices)


def _choice(name: str, argument: str | tuple[str, ...]) -> str:
    if (choice := str(argument).lower()) not in _CHOICES[name]:
        allowed = " or ".join(f"'{each}'" for each in _CHOICES[name])
        raise SqlError(State.INVALID_PARAMETER_VALUE, f"{name.upper()} must be {allowed}")
    return choice


def _format_of(pattern: str) -> str:
    for format_, suffix in _FORMAT_BY_SUFFIX.items():
        if re.search(rf"{suffix}\*?$", pattern, re.IGNORECASE):
            return format_
    message = f'The format of "{pattern}" cannot be told from its suffix'
    raise SqlError(State.INVALID_PARAMETER_VALUE, message, hint="Add FORMAT CSV, FORMAT JSON or FORMAT PARQUET.")


def _seconds(argument: str | tuple[str, ...]) -> float:
    try:
        seconds = float(str(argument))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise SqlError(State.INVALID_PARAMETER_VALUE, "QUIET_SECONDS must be a number of seconds")
    return seconds
