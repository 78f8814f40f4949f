"""Finds the row of totals with which a spreadsheet may end a CSV file."""

from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.model.cell_text import TOTAL_LABEL, is_row_of_totals
from millpond_engine.query.analysis.files.inspection import File
from millpond_engine.query.analysis.files.unifying import family


def total_label(connection: DuckDBPyConnection, file: File) -> tuple[str, str] | None:
    """Return the column and the text that mark the file's last row, and no other, as the total of those above it.

    A row that could be either a total or data is refused.
    """
    found = file.find(
        connection, file.paths_of_type.get("VARCHAR", ())[:1], f"regexp_full_match(v, {quote_text(TOTAL_LABEL)})"
    )
    if found is None:
        return None
    return file.remembered("total", lambda: _verified(connection, file, str(found[0][0]), found[1]))


def _verified(connection: DuckDBPyConnection, file: File, name: str, label: str) -> tuple[str, str] | None:
    is_labelled = f"{quote_name(name)} = {quote_text(label)}"
    numbers = [quote_name(each) for each, type_ in file.columns.items() if family(str(type_)) == "number"]
    cells = ", ".join(f"{quote_name(each)} IS NULL" for each in file.columns)
    is_partial = f"bool_or(true IN [{cells}]) FILTER ({is_labelled})"
    # A column of zeros adds up in any row.
    sums = [
        f"CASE WHEN bool_or({each} <> 0) OR {is_partial} THEN"
        f" abs(any_value({each}::DOUBLE) FILTER ({is_labelled}) * 2 - fsum({each}::DOUBLE))"
        f" <= 0.005 + 1e-9 * fsum(abs({each}::DOUBLE)) END"
        for each in numbers
    ]
    # The window numbers the rows in the file's order.
    rows = f"(SELECT *, row_number() OVER () AS __millpond_row FROM {file.rows_sql}) WHERE false IN [{cells}]"
    [(is_last_alone, found, has_blanks, count)] = connection.execute(
        f"SELECT min(__millpond_row) FILTER ({is_labelled}) = max(__millpond_row), [{', '.join(sums)}],"
        f" {is_partial}, count(*) FROM {rows}"
    ).fetchall()
    if not (is_last_alone and numbers):
        return None
    matches, has_text = [each for each in found if each is not None], len(file.columns) > len(numbers) + 1
    verdict = is_row_of_totals(matches, has_blanks=has_blanks, has_text=has_text, rows_above=count - 1)
    if verdict is None:
        doubt = "could also be data" if any(matches) else "has the sum of no column"
        message = f'File "{file.path}" ends with a row that is labelled "{label}", but {doubt}'
        hint = "Correct the file, or give read_csv the columns, with columns = {...}, to read every row."
        raise SqlError(State.BAD_COPY_FILE_FORMAT, message, hint=hint)
    return (name, label) if verdict else None
