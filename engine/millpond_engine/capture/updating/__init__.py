"""Updates that DuckDB refuses, or gets wrong, on a table with triggers."""
