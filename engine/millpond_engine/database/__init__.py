"""The DuckDB instance: opening it, keeping it healthy, and parsing for it."""
