"""Publishing views to a PostgreSQL server or an attached database, and statements that name such a server."""
