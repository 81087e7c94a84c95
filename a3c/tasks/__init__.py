"""Make the task that a config names, and try it out."""
