"""Name the cause of a difference, as far as the numbers show it."""
