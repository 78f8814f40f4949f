"""A connection to the engine: its settings, its activity, and where each statement goes."""
