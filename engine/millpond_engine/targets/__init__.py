"""Publishing views to a PostgreSQL server or an attached database, and statements that name such a server.

The engine talks to `service`. A view's OPTIONS become a `setup`, which `checks` refuses if it cannot work.
`publishing` sends the rows over `links`, and records what it did in `status`. In the other direction, `sources` copies
in the tables that `references` finds, for views and for `statements`.
"""
