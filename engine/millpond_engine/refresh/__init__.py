"""One refresh, whoever asks for it."""
