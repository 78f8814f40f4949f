"""`millpond run`: a file of SQL, applied without a server."""
