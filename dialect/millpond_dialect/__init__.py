"""Text to typed statements. No I/O."""
