"""Translates a catalog query from PostgreSQL's SQL to DuckDB's."""

from millpond_proxy.pgcatalog.queries.translation import Translated, translate_query

__all__ = ["Translated", "translate_query"]
