"""Replacing a plain view for the server's own reasons, without losing what its owner gave it."""

from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.duck.db import Db
from millpond_engine.duck.resolution import is_temporary
from millpond_engine.query.analysis.views import PlainView
from millpond_engine.store.catalog.tables import column_comments, comment_of, comment_on_column


def replace_view(db: Db, view: PlainView, query: str, *, binds: bool = True) -> None:
    """Give a view this query, and keep its column names and comments. Unless it `binds`, the query is not checked."""
    name, names = view.name, view.column_names
    comments = [comment_on_column(name, *each) for each in column_comments(db, name).items()]
    if (comment := comment_of(db, name)) is not None:
        comments.append(f"COMMENT ON VIEW {name.sql} IS {quote_text(comment)}")
    listed = f"({', '.join(map(quote_name, names))})" if names else ""
    options = "" if binds else "WITH (DEFER_BINDING)"
    db.query(f"CREATE OR REPLACE {view_kind(view)} {name.sql}{listed} {options} AS {query}")
    for each in comments:
        db.query(each)


def view_kind(view: PlainView) -> str:
    """Return the words that follow CREATE for a view like this one."""
    return "TEMP VIEW" if is_temporary(view.name) else "SECURE VIEW" if view.is_secure else "VIEW"
