"""PostgreSQL's frontend/backend protocol, version 3.0, on buenavista's threaded server."""
