"""The pipeline_* functions."""
