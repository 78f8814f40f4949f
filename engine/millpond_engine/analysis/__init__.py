"""What a view's query reads, found with DuckDB's own parser and binder."""

from millpond_engine.analysis.model import Analysis, FileScan, Routine

__all__ = ["Analysis", "FileScan", "Routine"]
