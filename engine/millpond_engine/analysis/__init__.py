"""What a view's query reads, found with DuckDB's own parser and binder."""

from millpond_engine.analysis.analyzer import analyze
from millpond_engine.analysis.model import Analysis, FileScan, Routine
from millpond_engine.analysis.resolution import relation_kind, resolve, resolve_new, table_columns

__all__ = ["Analysis", "FileScan", "Routine", "analyze", "relation_kind", "resolve", "resolve_new", "table_columns"]
