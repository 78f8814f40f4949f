"""Values in PostgreSQL's text and binary forms, for results, parameters and COPY."""
