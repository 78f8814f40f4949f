"""The data of COPY, in text, CSV and binary format, with no socket and no statement."""
