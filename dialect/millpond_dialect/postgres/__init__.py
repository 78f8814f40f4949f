"""PostgreSQL's spellings that DuckDB lacks, and what replaces them."""
