"""Turns DuckDB's syntax tree of a query into operators, resolving every name the way DuckDB's binder does."""
