"""What changed in a source since a reader last looked."""
