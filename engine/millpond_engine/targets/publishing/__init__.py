"""Getting a view's rows to its target: `jobs` are owed, the `publisher` starts a `turn` for each, and that loads."""
