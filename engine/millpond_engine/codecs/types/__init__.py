"""One module for each family of types, with text and binary side by side, and the grammars that they share."""
