"""Transactions on a target: one interface, for PostgreSQL servers and for attached databases."""
