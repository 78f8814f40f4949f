"""A statement's parameters, and what DuckDB's binder can be made to tell of their types."""
