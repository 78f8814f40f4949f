"""Answering a query on a view's sources from the view's table.

`routing` is the way in for a session. `matcher` and what it imports need only a connection.
"""
