"""Text as tokens: splitting it into statements, reading them, and editing them in place."""
