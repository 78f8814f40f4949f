"""A client's statements, from text to rows. Knows no sockets."""
