"""Sockets to statements to bytes, with the command line and the configuration."""
