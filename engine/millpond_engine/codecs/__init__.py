"""Values in PostgreSQL's text and binary forms.

`rows` sends results, `parameters` reads Bind values, and `copy/` does both for COPY. They look up each column's
`base.Codec` in `table`. The codecs are in `types/`, and work on whole columns with the tools in `bulk/`.
"""
