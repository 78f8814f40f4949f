"""The settings that a client may SET and SHOW."""
