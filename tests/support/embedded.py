"""Running SQL on an engine in the test's own process."""

from millpond_dialect.classifying.classify import classify
from millpond_dialect.lexing.split import split_statements


def run(session, script):
    """The rows of the last statement, if it has any."""
    for text in split_statements(script):
        result = session.execute(classify(text))
    return result.rows and result.rows.relation(session.connection).fetchall()
