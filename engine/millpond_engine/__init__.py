"""Statements to views. Knows DuckDB, not sockets."""
