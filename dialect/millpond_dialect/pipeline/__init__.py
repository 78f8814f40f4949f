"""The pipeline statements: their grammar, their nodes and their text."""
