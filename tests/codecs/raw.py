"""Results, parameters and COPY data as the bytes that cross the wire."""

import psycopg
from psycopg.pq import ExecStatus

TEXT, BINARY = 0, 1


def run(connection, sql, result_format=TEXT, values=(), oids=None, value_format=TEXT):
    formats = [value_format] * len(values)
    result = connection.pgconn.exec_params(sql.encode(), list(values), oids, formats, result_format)
    if result.status == ExecStatus.FATAL_ERROR:
        raise psycopg.errors.error_from_result(result)
    return result


def cells(connection, sql, *arguments, **options):
    """The first column."""
    result = run(connection, sql, *arguments, **options)
    return [result.get_value(row, 0) for row in range(result.ntuples)]


def copy_out(connection, sql):
    with connection.cursor().copy(sql) as copy:
        return b"".join(map(bytes, copy))


def copy_in(connection, sql, data, piece=1 << 16):
    """The number of rows loaded."""
    cursor = connection.cursor()
    with cursor.copy(sql) as copy:
        for start in range(0, len(data), piece):
            copy.write(data[start : start + piece])
    return cursor.rowcount
