"""Tools for working on whole columns of bytes. They know nothing of types."""
